#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// The extents of an array, slowest dimension first. The default has no dimensions: "not given".
class Shape {
 public:
  Shape() = default;
  explicit Shape(std::size_t length) : extents_{length}, dimensions_{1} {}
  Shape(std::size_t rows, std::size_t columns) : extents_{rows, columns}, dimensions_{2} {}
  Shape(std::size_t planes, std::size_t rows, std::size_t columns)
      : extents_{planes, rows, columns}, dimensions_{3} {}

  /// From other integers, which braces would refuse to narrow.
  template <std::integral... Extents>
    requires(sizeof...(Extents) == 2 || sizeof...(Extents) == 3)
  Shape(Extents... extents) : Shape{static_cast<std::size_t>(extents)...} {}

  template <std::integral Length>
  explicit Shape(Length length) : Shape{static_cast<std::size_t>(length)} {}

  [[nodiscard]] std::size_t dimensions() const { return dimensions_; }

  [[nodiscard]] std::size_t extent(std::size_t dimension) const {
    if (dimension >= dimensions_) {
      throw InvalidArgument(
          detail::text("a shape of ", dimensions_, " dimensions has no dimension ", dimension));
    }
    return extents_[dimension];
  }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::array<std::size_t, 3> extents_{};
  std::size_t dimensions_ = 0;
};

namespace detail {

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

inline std::string describe(const Shape& shape) {
  std::string extents;
  for (std::size_t d = 0; d < shape.dimensions(); ++d) {
    extents += text(d == 0 ? "" : " x ", shape.extent(d));
  }
  return extents;
}

}  // namespace detail
}  // namespace qcomm
