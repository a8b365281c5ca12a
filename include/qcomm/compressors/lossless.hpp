#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/detail/codecs/bounded/lossless.hpp>
#include <string>

namespace qcomm {

/// Restores every bit, of NaN payloads too. It predicts each value from its neighbours, along each
/// dimension of the shape, and sends the bits of the difference. Values that cannot be predicted
/// are sent as they are. In a sum, the only error is the rounding of the additions.
struct Lossless {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  [[nodiscard]] std::string describe() const { return "Lossless"; }  ///< Returns its name.

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] detail::LosslessBoxCodec<T> codec(const Call& call) const {
    return detail::LosslessBoxCodec<T>{call};
  }
};

}  // namespace qcomm
