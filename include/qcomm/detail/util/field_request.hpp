#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/config.hpp>

namespace qcomm::detail {

/// A box of an array of five dimensions, of which the first three are folded into planes.
struct FieldWindow {
  struct Range {
    std::size_t first;
    std::size_t count;
    std::size_t extent;  ///< Of the array.

    [[nodiscard]] QCOMM_INLINE bool has(std::size_t index) const { return index - first < count; }
    [[nodiscard]] QCOMM_INLINE bool meets(std::size_t from, int length) const {
      return from < first + count && first < from + static_cast<std::size_t>(length);
    }
  };

  static constexpr std::size_t outside = ~std::size_t{0};

  Range slowest;
  Range slower;
  Range planes;
  Range rows;
  Range columns;

  /// Which of the box's planes a plane of the array is, or `outside`.
  [[nodiscard]] QCOMM_INLINE std::size_t plane_for(std::size_t plane) const {
    const std::size_t c = plane % planes.extent;
    const std::size_t b = plane / planes.extent % slower.extent;
    const std::size_t a = plane / planes.extent / slower.extent;
    if (!slowest.has(a) || !slower.has(b) || !planes.has(c)) return outside;
    return ((a - slowest.first) * slower.count + b - slower.first) * planes.count + c -
           planes.first;
  }
};

/// A type to which decoded values are rounded: an integer, or a float of 16 bits.
struct NarrowType {
  double lowest;
  double highest;
  int fraction_bits;     ///< 0 for an integer.
  int least_exponent;    ///< Of the normal numbers.
  bool as_bits = false;  ///< The integers are too long for a double, and have become its bits.

  [[nodiscard]] QCOMM_INLINE bool is_integer() const { return fraction_bits == 0; }
};

inline constexpr NarrowType float16_numbers{-65504, 65504, 10, -14};
inline constexpr NarrowType bfloat16_numbers{-0x1.fep127, 0x1.fep127, 7, -126};

/// What a stream asks of the codecs of `ErrorBounded` and `Lossless`, beyond its `Call`. The
/// pointers are to the execution space's memory.
struct FieldRequest {
  std::optional<NarrowType> narrow{};
  bool is_stream = true;  ///< A collective names only a narrow type, for the fill value's sake.
  std::optional<bool> has_cubes{};  ///< Of a stored message. Else the settings decide.
  Shape block{};                    ///< Of the regions that have bounds of their own, if any.
  const double* bounds = nullptr;
  const FieldWindow* window = nullptr;  ///< If not null, the values to decode are only this box.
  std::size_t whole_count = 0;          ///< Of the array, if there is a window.
};

}  // namespace qcomm::detail
