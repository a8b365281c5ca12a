#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

namespace qcomm::detail {

/// How a buffer's values lie in memory. qcomm takes them in row-major order, whatever that is.
struct Arrangement {
  static constexpr std::size_t max_dimensions = 8;
  using Numbers = std::array<std::size_t, max_dimensions>;

  bool contiguous = true;
  /// All zero for row-major order; else the stride of each dimension that is longer than one.
  Numbers strides{};
  Numbers extents{};  ///< Of the same dimensions.

  [[nodiscard]] bool is_row_major() const { return contiguous && strides[0] == 0; }

  [[nodiscard]] std::size_t dimensions() const {
    std::size_t count = 0;
    while (count != max_dimensions && extents[count] != 0) ++count;
    return count;
  }

  /// The dimension with this stride, or `dimensions()` if there is none.
  [[nodiscard]] std::size_t with_stride(std::size_t stride) const {
    std::size_t d = 0;
    while (d != dimensions() && strides[d] != stride) ++d;
    return d;
  }

  /// The extents from the largest stride to the smallest, or zeros if there are gaps or overlaps.
  /// Without those, each stride is the product of the extents with smaller strides.
  [[nodiscard]] Numbers extents_in_memory() const {
    Numbers sorted{};
    for (std::size_t left = dimensions(), stride = 1; left != 0; stride *= sorted[left]) {
      const std::size_t d = with_stride(stride);
      if (d == dimensions()) return {};
      sorted[--left] = extents[d];
    }
    return sorted;
  }

  /// The dimensions from the smallest stride to the largest. Only `dimensions()` of them count.
  [[nodiscard]] Numbers by_stride() const {
    Numbers order{};
    for (std::size_t d = 0; d != dimensions(); ++d) {
      std::size_t place = d;
      for (; place != 0 && strides[order[place - 1]] > strides[d]; --place)
        order[place] = order[place - 1];
      order[place] = d;
    }
    return order;
  }

  /// Whether two indices may name one value. They never do in a subview.
  [[nodiscard]] __attribute__((noinline)) bool may_overlap() const {
    const Numbers order = by_stride();
    for (std::size_t i = 0, reach = 1; i != dimensions(); ++i) {
      if (strides[order[i]] < reach) return true;
      reach += strides[order[i]] * (extents[order[i]] - 1);
    }
    return false;
  }

  [[nodiscard]] std::string describe() const {
    std::string list;
    for (std::size_t d = 0; d != dimensions(); ++d)
      list += text(d == 0 ? " with strides " : ", ", strides[d]);
    return list;
  }
};

/// The shape with these extents, if there are two or three of them.
inline Shape shape_of(const Arrangement::Numbers& extents) {
  if (extents[1] == 0 || extents[3] != 0) return {};
  return extents[2] == 0 ? Shape{extents[0], extents[1]}
                         : Shape{extents[0], extents[1], extents[2]};
}

/// The shape with these extents, if there are four or more of them.
inline Shape deep_shape_of(const Arrangement::Numbers& extents) {
  if (extents[3] == 0) return {};
  return shape_from({extents.begin(), std::find(extents.begin(), extents.end(), 0)});
}

/// Whether each extent of the shape is the product of the next few of `extents`.
inline bool folds(const Shape& shape, const Arrangement::Numbers& extents) {
  std::size_t next = 0;
  for (std::size_t d = 0; d < shape.dimensions(); ++d) {
    std::size_t product = 1;
    while (product < shape.extent(d) && next != extents.size()) product *= extents[next++];
    if (product != shape.extent(d)) return false;
  }
  return true;
}

/// A program may describe a View by its extents in the order of memory. Since the values are taken
/// in row-major order, the View's own shape then replaces the one that was given.
inline Shape in_row_major_order(const Shape& given, const Arrangement& arrangement) {
  if (arrangement.is_row_major() || folds(given, arrangement.extents)) return given;
  return folds(given, arrangement.extents_in_memory()) ? shape_of(arrangement.extents) : given;
}

/// `std::complex` or `Kokkos::complex`. It is known by its members, so that libraries of complex
/// numbers need not be included.
template <class V>
concept Complex = requires(const V& value) {
  value.real();
  value.imag();
  requires sizeof(V) == 2 * sizeof(typename V::value_type);
  requires std::is_same_v<typename V::value_type, float> ||
               std::is_same_v<typename V::value_type, double>;
};

template <class V>
struct RealOfImpl {
  using Type = V;
};

template <Complex V>
struct RealOfImpl<V> {
  using Type = typename V::value_type;
};

/// The type of a complex number's parts, or else `V` itself.
template <class V>
using RealOf = typename RealOfImpl<V>::Type;

/// How many real values an element of type `V` has.
template <class V>
inline constexpr std::size_t components_of = Complex<V> ? 2 : 1;

/// The shape of the real values in complex elements of this shape. They lie in two planes, all real
/// parts before all imaginary ones, or else in pairs.
inline Shape shape_of_reals(const Shape& shape, bool in_planes) {
  if (shape.dimensions() == 0) return shape;
  auto extents = padded(shape);
  const auto own = std::span{extents}.last(shape.dimensions());
  (in_planes ? own.front() : own.back()) *= 2;
  return shape_from(own);
}

template <class T>
struct Buffer {
  std::span<T> values;
  Arrangement arrangement;
  Shape shape{};                   ///< A View's two or three extents above one.
  std::size_t dimensions = 1;      ///< How many extents are above one.
  std::uint64_t extents_hash = 0;  ///< Of those extents if there are several, and else 0.
  std::size_t components = 1;      ///< 2 if `values` are the parts of complex elements.
  Shape deep_shape{};  ///< A View's extents above one, if it has four or more. Only streams use it.

  /// The number of elements, to which the arrangement and the shape refer.
  [[nodiscard]] std::size_t count() const { return values.size() / components; }

  [[nodiscard]] const Shape& view_shape() const {
    return deep_shape.dimensions() != 0 ? deep_shape : shape;
  }

  [[nodiscard]] Buffer<const T> as_const() const {
    return {values, arrangement, shape, dimensions, extents_hash, components, deep_shape};
  }

  [[nodiscard]] auto as_reals() const {
    using Given = std::remove_const_t<T>;
    using Real = std::conditional_t<std::is_const_v<T>, const RealOf<Given>, RealOf<Given>>;
    const std::span reals{reinterpret_cast<Real*>(values.data()),
                          components_of<Given> * values.size()};
    return Buffer<Real>{reals,        arrangement,          shape,     dimensions,
                        extents_hash, components_of<Given>, deep_shape};
  }
};

/// Says what a kind of buffer holds and where: `Value`, `Memory`, its default `Space`, and `open`.
/// If the type does not tell where its values lie, `Device` is the space that may hold them
/// instead.
template <class X>
struct BufferTraits {};

template <class X>
concept ContiguousRange = !Kokkos::is_view<X>::value && requires(X& x) { std::span{x}; };

/// A span of another library, such as libcu++. It is known by its members, so that no file has to
/// include that library.
template <class X>
concept ForeignSpan = ContiguousRange<X> && requires(X& x) {
  x.subspan(0);
  requires !std::is_same_v<std::remove_cv_t<X>, std::span<typename X::element_type, X::extent>>;
};

template <ContiguousRange X>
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
    view.stride(strides.data());
    std::size_t dimensions = 0;
    for (std::size_t d = 0; d < static_cast<std::size_t>(X::traits::rank); ++d) {
      if (view.extent(d) == 1) continue;
      found.strides[dimensions] = strides[d];
      found.extents[dimensions++] = view.extent(d);
    }
    found.contiguous = dimensions == 0 || found.extents_in_memory()[0] != 0;
    buffer.dimensions = dimensions;
    buffer.shape = shape_of(found.extents);
    if constexpr (static_cast<int>(X::traits::rank) > 3)
      buffer.deep_shape = deep_shape_of(found.extents);
    for (std::size_t d = 0; d < dimensions && dimensions > 1; ++d)
      buffer.extents_hash = buffer.extents_hash * 0x9e3779b97f4a7c15 + found.extents[d];
    if (found.contiguous && std::is_sorted(found.strides.rbegin(), found.strides.rend())) return {};
    return found;
  }
};

template <class X>
using ValueOf = std::remove_const_t<typename BufferTraits<X>::Value>;

template <class X>
concept InputBuffer = std::is_same_v<ValueOf<X>, float> || std::is_same_v<ValueOf<X>, double>;

template <class X>
concept RealOrComplex = InputBuffer<X> || Complex<ValueOf<X>>;

/// A View whose type does not promise row-major order without gaps.
template <class X>
concept MayBeRearranged =
    Kokkos::is_view<X>::value && (static_cast<int>(X::traits::rank) > 1 ||
                                  std::is_same_v<typename X::array_layout, Kokkos::LayoutStride>);

template <class T>
constexpr const char* type_name() {
  return sizeof(T) == 4 ? "float" : "double";
}

inline void check_values(const void* data, std::size_t count, const Arrangement& arrangement) {
  if (!arrangement.contiguous && arrangement.may_overlap()) {
    throw InvalidArgument(text("the View", arrangement.describe(),
                               " may overlap itself; deep_copy it into one that is contiguous"));
  }
  if (data == nullptr && count != 0) {
    throw InvalidArgument(text("the buffer of ", count, " values is a null pointer"));
  }
}

inline void check_shape(const Shape& shape, std::size_t count) {
  if (fits(shape, count)) return;
  throw InvalidArgument(
      text("the shape ", describe(shape), " does not match the buffer's ", count, " values"));
}

template <class T>
void check_buffer(const Buffer<T>& buffer, const Shape& shape = {}) {
  check_values(buffer.values.data(), buffer.count(), buffer.arrangement);
  check_shape(shape, buffer.count());
}

/// The same, for a buffer that is read as it lies in memory.
template <class T>
void check_contiguous(const Buffer<T>& buffer, const Shape& shape = {}) {
  if (!buffer.arrangement.contiguous) {
    throw InvalidArgument(text("the View", buffer.arrangement.describe(),
                               " is not contiguous; deep_copy it into one that is"));
  }
  check_buffer(buffer, shape);
}

}  // namespace qcomm::detail
