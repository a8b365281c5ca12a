#pragma once

#include <qcomm/detail/codecs/tiles/formats/rule.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <string>

namespace qcomm {
namespace detail {

struct SignRule {
  static constexpr int bits = 1;
  static constexpr bool scales_by_mean = true;

  static QCOMM_INLINE int encode(float x) { return int{x < 0}; }
  static QCOMM_INLINE float decode(int code) { return static_cast<float>(1 - 2 * code); }
};

}  // namespace detail

/// One bit a value: each comes back as its sign times the mean magnitude of its block of 128. A NaN
/// or an Inf turns its block into NaN. It is biased, so train with `ErrorFeedback` around it.
struct Signs {
  static constexpr bool runs_on_device = true;

  [[nodiscard]] std::string describe() const { return "Signs"; }

  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    return detail::TileCodec<detail::RuleFormat<T, detail::SignRule>>{{{}, Random{0}}, call};
  }
};

}  // namespace qcomm
