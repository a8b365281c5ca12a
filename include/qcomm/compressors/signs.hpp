#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/detail/codecs/block/rule.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {

/// Sends one bit for each value, which decodes to its sign times the mean magnitude of its block of
/// 128. A NaN or an Inf turns its block into NaN. It is biased, so train with `ErrorFeedback`
/// around it.
struct Signs {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  [[nodiscard]] std::string describe() const { return "Signs"; }  ///< Returns its name.

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::RuleFormat<T, detail::SignRule>>{{{}, Random{0}}, call};
  }
};

}  // namespace qcomm
