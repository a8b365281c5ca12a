#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <qcomm/detail/engine/saved_state.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// An array that lasts from call to call. It lives in the memory of the space that used it last, or
/// after `load` on the host.
class StateArray {
 public:
  StateArray() = default;
  explicit StateArray(Bytes saved) : parked_{std::move(saved)} {}

  /// At first it is zero.
  template <class Space>
  std::byte* on(const Space& space, std::size_t bytes) {
    if (!resident_ || resident_->kind != &Resident<Space>::tag) {
      const Bytes contents = read();
      if (!contents.empty() && contents.size() != bytes) throw other_size(contents.size(), bytes);
      resident_.reset(new Resident<Space>{space, contents, bytes});
      parked_ = Bytes{};
    }
    if (resident_->bytes != bytes) throw other_size(resident_->bytes, bytes);
    return resident_->data;
  }

  [[nodiscard]] Bytes read() const { return resident_ ? resident_->read() : parked_; }
  [[nodiscard]] std::size_t size() const { return resident_ ? resident_->bytes : parked_.size(); }

 private:
  struct AnyResident {
    virtual ~AnyResident() = default;
    [[nodiscard]] virtual Bytes read() const = 0;

    const void* kind = nullptr;
    std::byte* data = nullptr;
    std::size_t bytes = 0;
  };

  template <class Space>
  struct Resident final : AnyResident {
    using B = Backend<Space>;
    static constexpr char tag = 0;

    Resident(Space instance, const Bytes& contents, std::size_t size) : space{std::move(instance)} {
      kind = &tag;
      data = memory.reserve(size);
      bytes = size;
      if (contents.empty() && size != 0) B::clear(space, data, size);
      B::copy(space, data, contents.data(), contents.size());
      B::fence(space);
    }

    [[nodiscard]] Bytes read() const override {
      require_kokkos();
      Bytes contents(bytes);
      B::copy(space, contents.data(), data, bytes);
      B::fence(space);
      return contents;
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
  /// They are asked for in order.
  template <class T, class Space>
  std::span<T> array(std::size_t index, const Space& space, std::size_t count) {
    if (arrays.size() == index) arrays.emplace_back();
    return {reinterpret_cast<T*>(arrays[index].on(space, count * sizeof(T))), count};
  }

  SlotLayout layout;
  std::vector<StateArray> arrays;
};

/// The state of a collective's compressor.
class Slots {
 public:
  /// Throws if the slot holds the state of other calls.
  void check(std::int64_t slot, const SlotLayout& layout, const char* of = "this call") const {
    const auto found = slots_.find(slot);
    if (found == slots_.end() || found->second.layout == layout) return;
    throw InvalidArgument(text(
        "slot ", slot, " holds the state of ", found->second.layout.describe(), ", but ", of,
        " has ", layout.describe(), "; use a slot for each buffer, or call reset(", slot, ")"));
  }

  SlotState& open(std::int64_t slot, const SlotLayout& layout) {
    const auto [place, is_new] = slots_.try_emplace(slot);
    if (is_new) place->second.layout = layout;
    return place->second;
  }

  [[nodiscard]] bool has(std::int64_t slot) const { return slots_.contains(slot); }
  void reset(std::int64_t slot) { slots_.erase(slot); }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const auto& [slot, state] : slots_) {
      for (const StateArray& array : state.arrays) total += array.size();
    }
    return total;
  }

  void save(SavedState& saved) const {
    for (const auto& [slot, state] : slots_) {
      SavedSlot& to = saved.slots[slot] = {state.layout, {}};
      for (const StateArray& array : state.arrays) to.arrays.push_back(array.read());
    }
  }

  /// Changes nothing if it throws.
  void load(SavedState saved) {
    std::map<std::int64_t, SlotState> loaded;
    for (auto& [slot, from] : saved.slots) {
      check(slot, from.layout, "the saved one");
      SlotState& to = loaded[slot];
      to.layout = from.layout;
      for (Bytes& array : from.arrays) to.arrays.emplace_back(std::move(array));
    }
    slots_ = std::move(loaded);
  }

 private:
  std::map<std::int64_t, SlotState> slots_;
};

}  // namespace qcomm::detail
