#pragma once

#include <qcomm/detail/codecs/tiles/formats/cast.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {

/// Sends values as they are. The only error is the rounding of the additions.
struct Uncompressed {
  static constexpr bool runs_on_device = true;

  [[nodiscard]] std::string describe() const { return "Uncompressed"; }

  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::CastFormat<T, detail::Identity<T>>>{{}, call};
  }
};

}  // namespace qcomm
