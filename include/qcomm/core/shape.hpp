#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>

namespace qcomm {

/// The extents of an array, slowest dimension first. The default has no dimensions: "not given".
class Shape {
 public:
  Shape() = default;  ///< Makes a shape without dimensions.
  /// Makes a shape of one dimension.
  explicit Shape(std::size_t length) : extents_{length}, dimensions_{1} {}
  /// Makes a shape of two dimensions.
  Shape(std::size_t rows, std::size_t columns) : extents_{rows, columns}, dimensions_{2} {}
  /// Makes a shape of three dimensions.
  Shape(std::size_t planes, std::size_t rows, std::size_t columns)
      : extents_{planes, rows, columns}, dimensions_{3} {}

  /// Takes two to five extents of any integer types. A negative one throws `InvalidArgument`.
  template <std::integral... Extents>
    requires(sizeof...(Extents) >= 2 && sizeof...(Extents) <= 5)
  Shape(Extents... extents) : extents_{checked(extents)...}, dimensions_{sizeof...(Extents)} {}

  /// Takes one extent of any integer type. A negative one throws `InvalidArgument`.
  template <std::integral Length>
  explicit Shape(Length length) : Shape{checked(length)} {}

  [[nodiscard]] std::size_t dimensions() const { return dimensions_; }  ///< Returns 0 to 5.

  /// Returns one extent. It throws `InvalidArgument` unless `dimension` is below `dimensions()`.
  [[nodiscard]] std::size_t extent(std::size_t dimension) const {
    if (dimension >= dimensions_) {
      throw InvalidArgument(
          detail::text("a shape of ", dimensions_, " dimensions has no dimension ", dimension));
    }
    return extents_[dimension];
  }

  /// Compares the dimensions and their extents.
  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  template <std::integral Extent>
  static std::size_t checked(Extent extent) {
    if constexpr (std::signed_integral<Extent>) {
      if (extent < 0) {
        throw InvalidArgument(detail::text("a shape has the extent ",
                                           static_cast<long long>(extent), "; use 0 or more"));
      }
    }
    return static_cast<std::size_t>(extent);
  }

  std::array<std::size_t, 5> extents_{};
  std::size_t dimensions_ = 0;
};

namespace detail {

inline constexpr std::size_t most_extents = 5;

/// The shape with these extents. If there are more than `most`, the slowest are joined.
inline Shape shape_from(std::span<const std::size_t> extents, std::size_t most = most_extents) {
  std::array<std::size_t, most_extents> e{1, 1, 1, 1, 1};
  const std::size_t joined = extents.size() > most ? extents.size() - most : 0;
  for (std::size_t d = 0; d < extents.size(); ++d) e[d > joined ? d - joined : 0] *= extents[d];
  switch (extents.size() - joined) {
    case 0: return {};
    case 1: return Shape{e[0]};
    case 2: return {e[0], e[1]};
    case 3: return {e[0], e[1], e[2]};
    case 4: return {e[0], e[1], e[2], e[3]};
    default: return {e[0], e[1], e[2], e[3], e[4]};
  }
}

/// The extents, with `filler` in front of them up to five.
inline std::array<std::size_t, most_extents> padded(const Shape& shape, std::size_t filler = 1) {
  std::array<std::size_t, most_extents> extents{filler, filler, filler, filler, filler};
  for (std::size_t d = 0; d < shape.dimensions(); ++d)
    extents[most_extents - shape.dimensions() + d] = shape.extent(d);
  return extents;
}

/// The shape with its slowest dimensions joined, so that it has three at most.
inline Shape folded(const Shape& shape) {
  return shape.dimensions() <= 3 ? shape : shape_from(padded(shape), 3);
}

/// Whether `shape` is absent, or describes exactly `count` values.
inline bool fits(const Shape& shape, std::size_t count) {
  std::size_t product = 1;
  bool overflow = false;
  for (std::size_t d = 0; d < shape.dimensions(); ++d) {
    if (shape.extent(d) == 0) return count == 0;
    overflow = __builtin_mul_overflow(product, shape.extent(d), &product) || overflow;
  }
  return shape.dimensions() == 0 || (!overflow && product == count);
}

/// Whether two shapes have as many dimensions but other extents, once those of 1 are left out.
inline bool contradict(const Shape& a, const Shape& b) {
  const auto extents = [](const Shape& shape, std::array<std::size_t, 5>& kept) {
    std::size_t count = 0;
    for (std::size_t d = 0; d < shape.dimensions(); ++d) {
      if (shape.extent(d) != 1) kept[count++] = shape.extent(d);
    }
    return count;
  };
  std::array<std::size_t, 5> of_a{};
  std::array<std::size_t, 5> of_b{};
  return extents(a, of_a) == extents(b, of_b) && of_a != of_b;
}

inline std::string describe(const Shape& shape) {
  std::string extents;
  for (std::size_t d = 0; d < shape.dimensions(); ++d) {
    extents += text(d == 0 ? "" : " x ", shape.extent(d));
  }
  return extents;
}

}  // namespace detail
}  // namespace qcomm
