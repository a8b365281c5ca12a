#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/detail/exec/tiles/cast.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {

/// Sends values as they are. The only error is the rounding of the additions.
struct Uncompressed {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  [[nodiscard]] std::string describe() const { return "Uncompressed"; }  ///< Returns its name.

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::CastFormat<T, detail::Identity<T>>>{{}, call};
  }
};

}  // namespace qcomm
