#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/adaptive/codec.hpp>
#include <string>

namespace qcomm {

/// A quantizer for gradients, whose energy lies in few places. It rotates each tile of 128 values,
/// and gives the tile a width: at least `bits` - 0.125, rounded down, and more if the tile is among
/// the loudest of its group. It is unbiased. A tile of zeros stays zero, and a tile that holds a
/// NaN or an Inf becomes all NaN.
struct AdaptiveQuantizer {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  double bits = 4.25;      ///< All that a value costs, with the scales: from 1.25 to 16.25.
  std::uint64_t seed = 0;  ///< Seeds the rotation and the random rounding.
  /// How many neighbouring values share their bits: a power of two from 256 to 2^20. A message has
  /// whole groups, so under `Deadline` a group must fit a packet.
  std::size_t group = 65536;

  /// Throws `InvalidArgument` if `bits` or `group` is out of range.
  void validate(const Call& /*call*/) const {
    using detail::text;
    if (!(bits >= 1.25) || bits > 16.25)
      throw InvalidArgument(text("AdaptiveQuantizer: bits is ", bits, "; use 1.25 to 16.25"));
    if (!std::has_single_bit(group) || group < 256 ||
        group / detail::tile_size > detail::most_group_tiles) {
      throw InvalidArgument(
          text("AdaptiveQuantizer: group is ", group, "; use a power of two from 256 to 2^20"));
    }
  }

  static constexpr bool unbiased() { return true; }  ///< The expected result is the exact one.

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("AdaptiveQuantizer(bits=", bits, ", seed=", seed, ", group=", group, ")");
  }

  /// Returns the `Codec` for one call. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    validate(call);
    // The label keeps its draws apart from those of a `Hadamard` with the same seed.
    return detail::AdaptiveCodec<T>{bits, group, Random{seed}.fork(call.number).fork(-2), call};
  }
};

}  // namespace qcomm
