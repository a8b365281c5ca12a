#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstddef>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

namespace qcomm::detail {

/// How a buffer's values lie in memory. Ranks add by position in memory, so they must agree on it.
struct Arrangement {
  static constexpr std::size_t max_dimensions = 8;

  bool contiguous = true;
  /// All zero for row-major order; else the stride of each dimension that is longer than one.
  std::array<std::size_t, max_dimensions> strides{};

  [[nodiscard]] bool is_row_major() const { return contiguous && strides[0] == 0; }

  [[nodiscard]] std::string describe() const {
    std::string list;
    for (const std::size_t stride : strides) {
      if (stride != 0) list += text(list.empty() ? " with strides " : ", ", stride);
    }
    return list;
  }
};

template <class T>
struct Buffer {
  std::span<T> values;
  Arrangement arrangement;
  Shape shape{};               ///< A View's two or three extents above one, in the order of memory.
  std::size_t dimensions = 1;  ///< How many extents are above one.
};

/// Says what a kind of buffer holds and where: `Value`, `Memory`, its default `Space`, and `open`.
template <class X>
struct BufferTraits {};

template <class X>
  requires(!Kokkos::is_view<X>::value) && requires(X& x) { std::span{x}; }
struct BufferTraits<X> {
  using Value = typename decltype(std::span{std::declval<X&>()})::element_type;
  using Memory = Kokkos::HostSpace;
  using Space = Kokkos::DefaultHostExecutionSpace;

  static Buffer<Value> open(X& x) { return {std::span<Value>{x}, {}}; }
};

template <class X>
  requires Kokkos::is_view<X>::value
struct BufferTraits<X> {
  using Value = typename X::value_type;
  using Memory = typename X::memory_space;
  using Space = typename X::execution_space;

  static Buffer<Value> open(X& view) {
    Buffer<Value> buffer{{view.data(), view.size()}, {}};
    if (view.size() != 0) buffer.arrangement = arrangement(view, buffer);
    return buffer;
  }

 private:
  static Arrangement arrangement(X& view, Buffer<Value>& buffer) {
    Arrangement found;
    std::array<std::size_t, Arrangement::max_dimensions + 1> strides{};
    std::array<std::size_t, Arrangement::max_dimensions> extents{};
    view.stride(strides.data());
    std::size_t dimensions = 0;
    for (std::size_t d = 0; d < static_cast<std::size_t>(X::traits::rank); ++d) {
      if (view.extent(d) == 1) continue;
      found.strides[dimensions] = strides[d];
      extents[dimensions++] = view.extent(d);
    }
    // Without gaps or overlaps, each stride is the product of the extents with smaller strides.
    const auto* const first = found.strides.data();
    std::array<std::size_t, Arrangement::max_dimensions> fastest_first{};
    for (std::size_t step = 0, expected = 1; step < dimensions; ++step) {
      const auto* const next = std::find(first, first + dimensions, expected);
      found.contiguous = next != first + dimensions;
      if (!found.contiguous) break;
      expected *= fastest_first[step] = extents[static_cast<std::size_t>(next - first)];
    }
    buffer.dimensions = dimensions;
    if (dimensions == 2) buffer.shape = {fastest_first[1], fastest_first[0]};
    if (dimensions == 3) buffer.shape = {fastest_first[2], fastest_first[1], fastest_first[0]};
    if (found.contiguous && std::is_sorted(found.strides.rbegin(), found.strides.rend())) return {};
    return found;
  }
};

template <class X>
using ValueOf = std::remove_const_t<typename BufferTraits<X>::Value>;

template <class X>
concept InputBuffer = std::is_same_v<ValueOf<X>, float> || std::is_same_v<ValueOf<X>, double>;

template <class X>
concept OutputBuffer = InputBuffer<X> && !std::is_const_v<typename BufferTraits<X>::Value>;

template <class T>
constexpr const char* type_name() {
  return sizeof(T) == 4 ? "float" : "double";
}

template <class T>
void check_buffer(const Buffer<T>& buffer, const Shape& shape = {}) {
  if (!buffer.arrangement.contiguous) {
    throw InvalidArgument(text("the View", buffer.arrangement.describe(),
                               " is not contiguous; deep_copy it into one that is"));
  }
  if (!fits(shape, buffer.values.size())) {
    throw InvalidArgument(text("the shape ", describe(shape), " does not match the buffer's ",
                               buffer.values.size(), " values"));
  }
  if (buffer.values.data() == nullptr && !buffer.values.empty()) {
    throw InvalidArgument(
        text("the buffer of ", buffer.values.size(), " values is a null pointer"));
  }
}

}  // namespace qcomm::detail
