#pragma once

#include <cstdint>
#include <qcomm/detail/codecs/tiles/formats/block.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {

enum class Rounding {
  subtractive,  ///< Unbiased, with the least variance. Blurs a zero among other values.
  stochastic,   ///< Unbiased, with about twice that variance. Zeros stay zeros.
  nearest,      ///< Not random, and so biased. Zeros stay zeros.
};

/// Quantizes each block of 128 values evenly, up to the block's largest magnitude. A block that
/// holds a NaN or an Inf becomes all NaN.
struct BlockQuantizer {
  static constexpr bool runs_on_device = true;

  int bits = 8;  ///< 2, 4 or 8.
  Rounding rounding = Rounding::subtractive;
  std::uint64_t seed = 0;

  void validate(const Call& /*call*/) const {
    if (bits != 2 && bits != 4 && bits != 8) {
      throw InvalidArgument(detail::text("BlockQuantizer: bits is ", bits, "; use 2, 4 or 8"));
    }
    if (rounding < Rounding::subtractive || rounding > Rounding::nearest) {
      throw InvalidArgument(detail::text("BlockQuantizer: rounding is ", static_cast<int>(rounding),
                                         "; use subtractive, stochastic or nearest"));
    }
  }

  [[nodiscard]] bool unbiased() const { return rounding != Rounding::nearest; }

  [[nodiscard]] std::string describe() const {
    const char* plain = rounding == Rounding::stochastic ? "stochastic" : "nearest";
    return detail::text("BlockQuantizer(bits=", bits,
                        ", rounding=", rounding == Rounding::subtractive ? "subtractive" : plain,
                        ", seed=", seed, ")");
  }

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
