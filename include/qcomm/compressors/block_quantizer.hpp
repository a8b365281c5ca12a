#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstdint>
#include <qcomm/detail/codecs/block/block.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {

/// How `BlockQuantizer` rounds a value to a level.
enum class Rounding {
  /// Adds noise that the decoder subtracts again. It is unbiased and has the least variance, but a
  /// zero among other values does not stay zero.
  subtractive,
  /// Rounds up or down at random. It is unbiased, with about twice the variance of `subtractive`.
  /// Zeros stay zeros.
  stochastic,
  nearest,  ///< Rounds to the nearest level, which is biased. Zeros stay zeros.
};

/// Quantizes each block of 128 values evenly, up to the block's largest magnitude. A block that
/// holds a NaN or an Inf becomes all NaN.
struct BlockQuantizer {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  int bits = 8;                               ///< The bits for each value: 2, 4 or 8.
  Rounding rounding = Rounding::subtractive;  ///< How a value is rounded to a level.
  std::uint64_t seed = 0;                     ///< Seeds the random rounding.

  /// Throws `InvalidArgument` if `bits` or `rounding` is out of range.
  void validate(const Call& /*call*/) const {
    if (bits != 2 && bits != 4 && bits != 8) {
      throw InvalidArgument(detail::text("BlockQuantizer: bits is ", bits, "; use 2, 4 or 8"));
    }
    if (rounding < Rounding::subtractive || rounding > Rounding::nearest) {
      throw InvalidArgument(detail::text("BlockQuantizer: rounding is ", static_cast<int>(rounding),
                                         "; use subtractive, stochastic or nearest"));
    }
  }

  /// Returns whether the expected result is the exact one.
  [[nodiscard]] bool unbiased() const { return rounding != Rounding::nearest; }

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    const char* plain = rounding == Rounding::stochastic ? "stochastic" : "nearest";
    return detail::text("BlockQuantizer(bits=", bits,
                        ", rounding=", rounding == Rounding::subtractive ? "subtractive" : plain,
                        ", seed=", seed, ")");
  }

  /// Returns the `Codec` for one call. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    validate(call);
    const detail::BlockFormat<T> format{bits, rounding != Rounding::nearest,
                                        rounding == Rounding::subtractive,
                                        Random{seed}.fork(call.number)};
    return detail::TileCodec<detail::BlockFormat<T>>{format, call};
  }
};

}  // namespace qcomm
