#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/exec/varint.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <span>
#include <vector>

// Bounds by region: their checks, their place in a header, and how they become a codec's blocks.

namespace qcomm::detail {

inline constexpr const char* without_ones =
    "; a View's extents of 1 count only if you give its shape when you compress it";

/// How many blocks a field has along each axis, with ones in front up to five.
inline std::array<std::size_t, most_extents> blocks_along(const Shape& shape, const Shape& block) {
  std::array<std::size_t, most_extents> blocks = padded(shape);
  for (std::size_t d = 0; d < most_extents; ++d)
    blocks[d] = blocks[d] == 0 ? 0 : (blocks[d] - 1) / padded(block)[d] + 1;
  return blocks;
}

inline bool is_block_of(const Shape& block, const Shape& shape) {
  return block.dimensions() == shape.dimensions() && !fits(block, 0);
}

/// Throws `InvalidArgument` unless the block suits the shape.
inline std::size_t count_blocks(const Shape& shape, const Shape& block) {
  if (!is_block_of(block, shape)) {
    throw InvalidArgument(text("a block of '", describe(block), "' cannot cut a field of ",
                               describe(shape),
                               block.dimensions() > shape.dimensions()
                                   ? without_ones
                                   : "; give it an extent above 0 for each of the field's"));
  }
  std::size_t count = 1;
  for (const std::size_t along : blocks_along(shape, block)) count *= along;
  return count;
}

inline void check_regions(const RegionBounds& regions, const Shape& shape) {
  if (const std::size_t count = count_blocks(shape, regions.block);
      count != regions.bounds.size()) {
    throw InvalidArgument(text("a field of ", describe(shape), " has ", count, " blocks of ",
                               describe(regions.block), ", but there are ", regions.bounds.size(),
                               " bounds"));
  }
  for (std::size_t i = 0; i < regions.bounds.size(); ++i) {
    if (!(regions.bounds[i] >= 0))
      throw InvalidArgument(
          text("the bound of block ", i, " is ", regions.bounds[i], "; use 0 or more"));
  }
}

/// The codec sees a field with its slowest axes joined, and the two parts of complex values too.
/// Its blocks must not cross from one region into another there, so they may be thinner than those.
class FoldedRegions {
 public:
  FoldedRegions(const Shape& shape, const Shape& block, std::size_t components)
      : extents_{padded(shape)},
        given_{padded(block)},
        blocks_{blocks_along(shape, block)},
        joint_{most_extents - std::min<std::size_t>(shape.dimensions(), 3)},
        length_{components} {
    for (std::size_t d = 0; d < most_extents; ++d)
      given_[d] = std::min(given_[d], std::max<std::size_t>(extents_[d], 1));
    for (std::size_t d = 0; d <= joint_; ++d) length_ *= extents_[d];
    thickness_ =
        length_ == extents_[joint_] ? given_[joint_] : std::gcd(given_[joint_], extents_[joint_]);
  }

  [[nodiscard]] Shape block() const {
    auto sides = given_;
    sides[joint_] = thickness_;
    return shape_from(std::span{sides}.subspan(joint_));
  }

  /// The number of the codec's blocks.
  [[nodiscard]] std::size_t size() const { return divide_up(length_, thickness_) * in_layer(); }

  /// The region in which one of those lies.
  [[nodiscard]] std::size_t region_of(std::size_t index) const {
    std::size_t region = index % in_layer();
    std::size_t stride = in_layer();
    std::size_t position = index / in_layer() * thickness_;
    for (std::size_t d = joint_ + 1; d-- != 0; position /= extents_[d], stride *= blocks_[d])
      region += position % extents_[d] / given_[d] * stride;
    return region;
  }

 private:
  [[nodiscard]] std::size_t in_layer() const {
    std::size_t count = 1;
    for (std::size_t d = joint_ + 1; d < most_extents; ++d) count *= blocks_[d];
    return count;
  }

  std::array<std::size_t, most_extents> extents_;
  std::array<std::size_t, most_extents> given_;
  std::array<std::size_t, most_extents> blocks_;
  std::size_t joint_;   // The fastest of the axes that are joined.
  std::size_t length_;  // Of the joined axis.
  std::size_t thickness_;
};

inline std::size_t max_region_bytes(const RegionBounds& regions) {
  return (most_extents + 1) * longest_varint +
         regions.bounds.size() * (sizeof(double) + longest_varint);
}

/// Writes the block's extents, the distinct bounds, and each block's number among those.
inline std::byte* write_regions(std::byte* next, const RegionBounds& regions) {
  for (std::size_t d = 0; d < regions.block.dimensions(); ++d)
    next = write_varint(next, regions.block.extent(d));
  std::vector<double> distinct = regions.bounds;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  next = write_varint(next, distinct.size());
  next = std::ranges::copy(std::as_bytes(std::span{distinct}), next).out;
  for (const double bound : regions.bounds) {
    const auto place = std::lower_bound(distinct.begin(), distinct.end(), bound) - distinct.begin();
    next = write_varint(next, static_cast<std::size_t>(place));
  }
  return next;
}

inline Shape read_shape(ByteReader& bytes, std::size_t dimensions) {
  std::array<std::size_t, most_extents> extents{};
  for (std::size_t d = 0; d < dimensions; ++d) extents[d] = bytes.read_varint();
  return shape_from(std::span{extents}.first(dimensions));
}

/// False for damage.
inline bool read_regions(ByteReader& bytes, const Shape& shape, RegionBounds& regions) {
  regions.block = read_shape(bytes, shape.dimensions());
  const std::size_t distinct = bytes.read_varint();
  if (!is_block_of(regions.block, shape) || distinct > bytes.left() / sizeof(double)) return false;
  const std::byte* const table = bytes.take(distinct * sizeof(double));
  const std::size_t count = count_blocks(shape, regions.block);
  if (count > bytes.left()) return false;
  regions.bounds.resize(count);
  for (double& bound : regions.bounds) {
    const std::size_t place = bytes.read_varint();
    if (place >= distinct) return false;
    std::memcpy(&bound, table + place * sizeof bound, sizeof bound);
  }
  return true;
}

}  // namespace qcomm::detail
