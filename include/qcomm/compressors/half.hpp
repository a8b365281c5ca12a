#pragma once

#include <qcomm/detail/codecs/tiles/formats/cast.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {

/// Sends IEEE half precision, and adds in the element type. Each encoding errs by 2^-11 of the
/// value, or by 2^-25 near zero. Magnitudes from 65,520 up become Inf.
struct Fp16 {
  static constexpr bool runs_on_device = true;

  [[nodiscard]] std::string describe() const { return "Fp16"; }

  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::CastFormat<T, detail::Binary16>>{{}, call};
  }
};

/// Sends bfloat16, and adds in the element type. Each encoding errs by 2^-8 of the value, or by
/// 2^-134 near zero. Doubles beyond the range of float become Inf.
struct Bf16 {
  static constexpr bool runs_on_device = true;

  [[nodiscard]] std::string describe() const { return "Bf16"; }

  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::CastFormat<T, detail::BrainFloat16>>{{}, call};
  }
};

}  // namespace qcomm
