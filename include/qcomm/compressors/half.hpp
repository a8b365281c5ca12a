#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/detail/exec/tiles/cast.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <string>
#include <type_traits>

namespace qcomm {

/// Sends doubles as floats, and adds in double. Each encoding errs by at most 2^-24 of the value,
/// or by 2^-150 near zero. Doubles beyond the range of float become Inf. Floats are sent as they
/// are.
struct Fp32 {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  [[nodiscard]] std::string describe() const { return "Fp32"; }  ///< Returns its name.

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    using Cast = std::conditional_t<sizeof(T) == 4, detail::Identity<T>, detail::Binary32>;
    return detail::TileCodec<detail::CastFormat<T, Cast>>{{}, call};
  }
};

/// Sends IEEE half precision, and adds in the element type. Each encoding errs by at most 2^-11 of
/// the value, or by 2^-25 near zero. Magnitudes from 65,520 up become Inf.
struct Fp16 {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  [[nodiscard]] std::string describe() const { return "Fp16"; }  ///< Returns its name.

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::CastFormat<T, detail::Binary16>>{{}, call};
  }
};

/// Sends bfloat16, and adds in the element type. Each encoding errs by at most 2^-8 of the value,
/// or by 2^-134 near zero. Doubles beyond the range of float become Inf.
struct Bf16 {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  [[nodiscard]] std::string describe() const { return "Bf16"; }  ///< Returns its name.

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::CastFormat<T, detail::BrainFloat16>>{{}, call};
  }
};

}  // namespace qcomm
