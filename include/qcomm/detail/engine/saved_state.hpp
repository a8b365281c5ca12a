#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/exec/checksum.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

// What `save` writes. docs/training-loops.md specifies it.

namespace qcomm::detail {

using Bytes = std::vector<std::byte>;

/// The calls that a slot's state belongs to.
struct SlotLayout {
  std::size_t value_bytes = 0;
  Shape shape{};
  std::vector<std::size_t> parts{};  ///< The length of each that this rank sends.

  friend bool operator==(const SlotLayout&, const SlotLayout&) = default;

  [[nodiscard]] std::string describe() const {
    std::string words;
    for (const std::size_t part : parts) words += text(words.empty() ? "" : " + ", part);
    return text(words.empty() ? "0" : words, value_bytes == 4 ? " float" : " double", " values",
                shape.dimensions() == 0 ? "" : " shaped ", detail::describe(shape));
  }
};

struct SavedSlot {
  SlotLayout layout;
  std::vector<Bytes> arrays;
};

struct SavedState {
  static constexpr std::string_view magic = "QCST";
  static constexpr int version = 1;

  std::string stack;
  std::uint64_t rank = 0;
  std::uint64_t ranks = 0;
  std::uint64_t calls = 0;
  std::map<std::int64_t, SavedSlot> slots{};

  [[nodiscard]] Bytes write() const {
    Bytes bytes;
    const auto put = [&](std::span<const std::byte> some) {
      const std::size_t size = bytes.size();
      bytes.resize(size + some.size());
      copy_bytes(some, bytes.data() + size);
    };
    const auto number = [&](std::uint64_t value) {
      std::array<std::byte, longest_varint> digits{};
      put({digits.data(), write_varint(digits.data(), value)});
    };
    const auto field = [&](std::span<const std::byte> some) {
      number(some.size());
      put(some);
    };
    put(std::as_bytes(std::span{magic}));
    number(version);
    field(std::as_bytes(std::span{stack}));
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
      for (const Bytes& array : saved.arrays) field(array);
    }
    bytes.resize(bytes.size() + checksum_bytes);
    write_checksum(bytes);
    return bytes;
  }

  /// Throws unless the bytes are whole, and from this rank of the same stack.
  static SavedState read(std::span<const std::byte> bytes, const std::string& own_stack,
                         int own_rank, int own_ranks) {
    ByteReader reader = unseal(bytes, "saved state", magic, version);
    SavedState state;
    for (const std::byte byte : read_field(reader)) state.stack.push_back(static_cast<char>(byte));
    state.rank = reader.read_varint();
    state.ranks = reader.read_varint();
    state.calls = reader.read_varint();
    repeat(reader, [&] {
      const auto slot = static_cast<std::int64_t>(reader.read_varint());
      state.slots[slot] = read_slot(reader);
    });
    if (reader.failed() || reader.left() != 0) throw damage();
    if (state.stack != own_stack) {
      throw InvalidArgument(text("the saved state is of ", state.stack.substr(0, 2000),
                                 ", and this collective is ", own_stack));
    }
    if (std::cmp_not_equal(state.rank, own_rank) || std::cmp_not_equal(state.ranks, own_ranks)) {
      throw InvalidArgument(text("the saved state is of rank ", state.rank, " of ", state.ranks,
                                 ", and this is rank ", own_rank, " of ", own_ranks));
    }
    return state;
  }

  static DamagedStream damage() { return DamagedStream{"the saved state is damaged"}; }

 private:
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

  static SavedSlot read_slot(ByteReader& reader) {
    SavedSlot slot;
    slot.layout.value_bytes = reader.read_varint();
    std::vector<std::size_t> extents;
    repeat(reader, [&] { extents.push_back(reader.read_varint()); });
    if (extents.size() > 3) throw damage();
    if (extents.size() == 1) slot.layout.shape = Shape{extents[0]};
    if (extents.size() == 2) slot.layout.shape = {extents[0], extents[1]};
    if (extents.size() == 3) slot.layout.shape = {extents[0], extents[1], extents[2]};
    repeat(reader, [&] { slot.layout.parts.push_back(reader.read_varint()); });
    repeat(reader, [&] {
      const auto array = read_field(reader);
      slot.arrays.emplace_back(array.begin(), array.end());
    });
    return slot;
  }
};

}  // namespace qcomm::detail
