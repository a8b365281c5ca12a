#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/engine/saved_state.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// An array that lasts from call to call. It lives in the memory of the space that used it last, or
/// after `load` on the host.
class StateArray {
 public:
  StateArray() = default;
  explicit StateArray(Bytes saved) : parked_{std::move(saved)} {}

  /// Returns the array in `space`'s memory, moving it there if need be. A new array is all zeros.
  template <class Space>
  std::byte* on(const Space& space, std::size_t bytes) {
    if (size() != bytes && (resident_ || size() != 0)) throw other_size(size(), bytes);
    if (!is_on<Space>()) {
      if (resident_) {
        Bytes contents(bytes);
        resident_->copy_to(contents.data());
        parked_ = std::move(contents);
        resident_.reset();
      }
      resident_.reset(new Resident<Space>{space, parked_, bytes});
      parked_ = Bytes{};
    }
    return resident_->data;
  }

  template <class Space>
  [[nodiscard]] bool is_on() const {
    return dynamic_cast<const Resident<Space>*>(resident_.get()) != nullptr;
  }

  /// The bytes may lie on a device.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {resident_ ? resident_->data : parked_.data(), size()};
  }

  void copy_to_host(std::byte* to) const {
    if (resident_) return resident_->copy_to(to);
    copy_bytes(parked_, to);
  }

  [[nodiscard]] std::size_t size() const { return resident_ ? resident_->bytes : parked_.size(); }

 private:
  struct AnyResident {
    virtual ~AnyResident() = default;
    virtual void copy_to(std::byte* host) const = 0;

    std::byte* data = nullptr;
    std::size_t bytes = 0;
  };

  template <class Space>
  struct Resident final : AnyResident {
    using B = Backend<Space>;

    Resident(Space instance, const Bytes& contents, std::size_t size) : space{std::move(instance)} {
      data = memory.reserve(size);
      bytes = size;
      if (contents.empty() && size != 0) B::clear(space, data, size);
      B::copy(space, data, contents.data(), contents.size());
      B::fence(space);
    }

    void copy_to(std::byte* host) const override {
      require_kokkos();
      B::copy(space, host, data, bytes);
      B::fence(space);
    }

    Space space;
    Scratch<typename B::Memory> memory{"qcomm::state"};
  };

  static Error other_size(std::size_t held, std::size_t wanted) {
    return Error{text("a compressor's state has ", held, " bytes, and it now asks for ", wanted)};
  }

  Bytes parked_;
  KokkosOwned<AnyResident> resident_;
};

struct SlotState {
  /// Returns array `index`, which is created on first use. New indices must come in order.
  template <class T, class Space>
  std::span<T> array(std::size_t index, const Space& space, std::size_t count) {
    if (arrays.size() == index) arrays.emplace_back();
    const std::size_t held = arrays[index].size();
    if (may_restart && held != count * sizeof(T) && !layout.is_owed(held)) arrays[index] = {};
    return {reinterpret_cast<T*>(arrays[index].on(space, count * sizeof(T))), count};
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const StateArray& array : arrays) total += array.size();
    return total;
  }

  SlotLayout layout;
  std::vector<StateArray> arrays;
  PendingFactors factors;
  /// Whether an array that is not owed starts again from zero if another size is asked for. That
  /// happens to `LowRank`'s factors if the same values come as another list, or in another layout.
  bool may_restart = false;
  bool was_used = false;  ///< By a call, since it was made or loaded.
  /// Under `SemiAsync`, by what the latest `mean` or `mean_of` has divided the ranks' owed arrays
  /// together. It is 0 if that is not known.
  int divisor = 0;
};

/// The state of a collective's compressor.
class Slots {
 public:
  using Map = std::map<std::int64_t, SlotState>;

  /// Throws if the slot holds state that was made for a different layout.
  template <class = void>
  void check(std::int64_t slot, const SlotLayout& layout, const char* of = "this call") const {
    const SlotState* const state = find(slot);
    if (state == nullptr || state->layout.fits(layout)) return;
    throw InvalidArgument(text(
        "slot ", slot, " holds the state of ", state->layout.describe(layout), ", but ", of,
        " has ", layout.describe(state->layout), "; use a slot for each buffer",
        (state->layout.count() == 0) != (layout.count() == 0) ? " and each root" : "",
        layout.tensors.empty() ? "" : ", keep a list in one order", ", or call reset(", slot, ")"));
  }

  /// Only the slot that was opened last may change its size.
  template <class = void>  // So that only its callers compile it.
  SlotState& open(std::int64_t slot, const SlotLayout& layout) {
    auto place = slots_.find(slot);
    if (place == slots_.end()) place = slots_.emplace(slot, SlotState{layout, {}, {}}).first;
    other_bytes_ = bytes() - place->second.bytes();
    latest_ = &place->second;
    return place->second;
  }

  template <class = void>
  [[nodiscard]] const SlotState* find(std::int64_t slot) const {
    const auto found = slots_.find(slot);
    return found == slots_.end() ? nullptr : &found->second;
  }

  template <class = void>
  void reset(std::int64_t slot) {
    const SlotState* const state = find(slot);
    if (state == nullptr) return;
    other_bytes_ = bytes() - state->bytes();
    latest_ = nullptr;
    slots_.erase(slot);
  }

  [[nodiscard]] std::size_t bytes() const {
    return other_bytes_ + (latest_ != nullptr ? latest_->bytes() : 0);
  }

  template <class = void>
  void rescale(double factor) {
    for (auto& [slot, state] : slots_) state.factors.of_any *= factor;
  }

  /// Adds the slots to `saved`, and returns its bytes.
  template <class = void>
  [[nodiscard]] Bytes save(SavedState saved) const {
    for (const auto& [slot, state] : slots_) {
      SavedSlot& to = saved.slots[slot] = {state.layout, {}, state.factors};
      for (const StateArray& array : state.arrays) to.arrays.push_back(array.bytes());
    }
    return saved.write([&](std::int64_t slot, std::size_t index, std::byte* to) {
      slots_.at(slot).arrays[index].copy_to_host(to);
    });
  }

  /// Replaces all slots. It changes none if it throws.
  template <class = void>
  void replace(Map&& loaded) {
    for (const auto& [slot, state] : loaded) check(slot, state.layout, "the saved one");
    slots_ = std::move(loaded);
    latest_ = nullptr;
    other_bytes_ = 0;
    for (const auto& [slot, state] : slots_) other_bytes_ += state.bytes();
  }

 private:
  Map slots_;
  const SlotState* latest_ = nullptr;
  std::size_t other_bytes_ = 0;
};

}  // namespace qcomm::detail
