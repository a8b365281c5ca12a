#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/engine/slot_layout.hpp>
#include <qcomm/detail/exec/checksum.hpp>
#include <qcomm/detail/exec/varint.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What `save` writes. docs/state.md specifies it.

namespace qcomm::detail {

using Bytes = std::vector<std::byte>;

/// What the owed arrays of a slot must be multiplied by when they are next used.
struct PendingFactors {
  double of_any = 1;   ///< From `rescale`.
  double of_mean = 1;  ///< From a change in the number of ranks, by which a mean divides.
};

struct SavedSlot {
  SlotLayout layout;
  PodVector<std::span<const std::byte>> arrays;  ///< Their bytes lie elsewhere.
  PendingFactors factors;
};

struct SavedState {
  static constexpr std::string_view magic = "QCST";
  static constexpr int version = 2;

  /// Copies the array with this index in this slot to the host.
  using CopyArray = FunctionRef<void(std::int64_t slot, std::size_t index, std::byte* to)>;

  std::string stack;
  std::uint64_t rank = 0;
  std::uint64_t ranks = 0;
  std::uint64_t calls = 0;
  std::map<std::int64_t, SavedSlot> slots{};

  /// It measures the bytes first, so that they are allocated once.
  template <class = void>  // So that only its callers compile it.
  [[nodiscard]] Bytes write(CopyArray copy_array) const {
    Bytes bytes(write_to(nullptr, copy_array) + checksum_bytes);
    write_to(bytes.data(), copy_array);
    write_checksum(bytes);
    return bytes;
  }

  /// For arrays in host memory.
  template <class = void>
  [[nodiscard]] Bytes write() const {
    return write([&](std::int64_t slot, std::size_t index, std::byte* to) {
      copy_bytes(slots.at(slot).arrays[index], to);
    });
  }

  /// Throws unless the bytes are whole. The arrays refer to them.
  template <class = void>
  static SavedState read(std::span<const std::byte> bytes) {
    const bool is_first_version =
        bytes.size() > magic.size() && bytes[magic.size()] == std::byte{1};
    ByteReader reader = unseal(bytes, "saved state", magic, version);
    SavedState state;
    for (const std::byte byte : read_field(reader)) state.stack.push_back(static_cast<char>(byte));
    state.rank = reader.read_varint();
    state.ranks = reader.read_varint();
    state.calls = reader.read_varint();
    repeat(reader, [&] {
      const auto slot = static_cast<std::int64_t>(reader.read_varint());
      state.slots[slot] = read_slot(reader, is_first_version);
    });
    if (reader.failed() || reader.left() != 0 || state.rank >= state.ranks) throw damage();
    return state;
  }

  template <class = void>
  void require_rank(int own_rank, int own_ranks) const {
    if (std::cmp_equal(rank, own_rank) && std::cmp_equal(ranks, own_ranks)) return;
    throw InvalidArgument(text("the saved state is of rank ", rank, " of ", ranks,
                               ", and this is rank ", own_rank, " of ", own_ranks,
                               std::cmp_equal(ranks, own_ranks)
                                   ? ""
                                   : "; give the states of all the old ranks to load_all"));
  }

  template <class = void>
  [[nodiscard]] InvalidArgument of_other_stack(const std::string& own_stack) const {
    return InvalidArgument{text("the saved state is of ", stack.substr(0, 2000),
                                ", and this collective is ", own_stack)};
  }

  static DamagedStream damage() { return DamagedStream{"the saved state is damaged"}; }

 private:
  /// Returns the size, without the checksum. If `bytes` is null, it writes nothing.
  template <class = void>
  std::size_t write_to(std::byte* bytes, CopyArray copy_array) const {
    std::size_t size = 0;
    const auto put = [&](std::span<const std::byte> some) {
      if (bytes != nullptr) copy_bytes(some, bytes + size);
      size += some.size();
    };
    const auto number = [&](std::uint64_t value) {
      std::array<std::byte, longest_varint> digits{};
      put({digits.data(), write_varint(digits.data(), value)});
    };
    put(std::as_bytes(std::span{magic}));
    number(version);
    number(stack.size());
    put(std::as_bytes(std::span{stack}));
    for (const std::uint64_t value : {rank, ranks, calls, std::uint64_t{slots.size()}})
      number(value);
    for (const auto& [slot, saved] : slots) {
      const SlotLayout& layout = saved.layout;
      number(static_cast<std::uint64_t>(slot));
      number(layout.value_bytes);
      number(layout.shape.dimensions());
      for (std::size_t d = 0; d < layout.shape.dimensions(); ++d) number(layout.shape.extent(d));
      number(layout.parts.size());
      for (const std::size_t part : layout.parts) number(part);
      number(saved.arrays.size());
      for (std::size_t index = 0; index < saved.arrays.size(); ++index) {
        number(saved.arrays[index].size());
        if (bytes != nullptr) copy_array(slot, index, bytes + size);
        size += saved.arrays[index].size();
      }
      number(layout.tensors.size());
      for (const SlotLayout::Tensor& tensor : layout.tensors) {
        number(tensor.length);
        number(tensor.extents);
      }
      number(layout.is_in_memory_order ? 1 : 0);
      number(std::bit_cast<std::uint64_t>(saved.factors.of_any));
      number(std::bit_cast<std::uint64_t>(saved.factors.of_mean));
    }
    return size;
  }

  /// Reads a count, and then so many items. Each takes a byte or more, which bounds the work.
  template <class ReadItem>
  static void repeat(ByteReader& reader, const ReadItem& read_item) {
    for (std::uint64_t left = reader.read_varint(); left != 0 && !reader.failed(); --left)
      read_item();
  }

  static std::span<const std::byte> read_field(ByteReader& reader) {
    const std::size_t size = reader.read_varint();
    const std::byte* const first = reader.take(size);
    return {first, reader.failed() ? 0 : size};
  }

  template <class = void>
  static SavedSlot read_slot(ByteReader& reader, bool is_first_version) {
    SavedSlot slot;
    SlotLayout& layout = slot.layout;
    layout.value_bytes = reader.read_varint();
    PodVector<std::size_t> extents;
    repeat(reader, [&] { extents.push_back(reader.read_varint()); });
    if (extents.size() > 3) throw damage();
    if (extents.size() == 1) layout.shape = Shape{extents[0]};
    if (extents.size() == 2) layout.shape = {extents[0], extents[1]};
    if (extents.size() == 3) layout.shape = {extents[0], extents[1], extents[2]};
    layout.shape_in_memory = layout.shape;
    repeat(reader, [&] { layout.parts.push_back(reader.read_varint()); });
    repeat(reader, [&] { slot.arrays.push_back(read_field(reader)); });
    layout.is_in_memory_order = true;
    if (is_first_version) return slot;
    repeat(reader, [&] { layout.tensors.push_back({reader.read_varint(), reader.read_varint()}); });
    layout.is_in_memory_order = reader.read_varint() != 0;
    for (double* const factor : {&slot.factors.of_any, &slot.factors.of_mean}) {
      *factor = std::bit_cast<double>(reader.read_varint());
      if (std::isnan(*factor)) throw damage();
    }
    return slot;
  }
};

}  // namespace qcomm::detail
