#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/detail/codecs/sparse/n_of_m.hpp>
#include <string>

namespace qcomm {

/// Keeps the `n` largest magnitudes of each `m` neighbouring values. Its rate is fixed, so each
/// partial sum and the result are cut down to `n` of `m` again. If `n` values of a group are not
/// finite, its others become NaN. It is biased, so train with `ErrorFeedback` around it.
struct NOfM {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  int n = 2;  ///< How many values of a group to keep: from 1 to `m`.
  int m = 4;  ///< The length of a group: from 2 to 256.

  /// Throws `InvalidArgument` if `n` or `m` is out of range.
  void validate(const Call& /*call*/) const {
    if (m < 2 || m > 256) throw InvalidArgument(detail::text("NOfM: m is ", m, "; use 2 to 256"));
    if (n < 1 || n > m) throw InvalidArgument(detail::text("NOfM: n is ", n, "; use 1 to ", m));
  }

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const { return detail::text("NOfM(n=", n, ", m=", m, ")"); }

  /// Returns the compressor that `Quantized{*this, quantizer}` runs.
  template <class Q>
  [[nodiscard]] detail::NOfMValues<Q> with_quantizer(const Q& quantizer) const {
    return {n, m, quantizer};
  }

  /// Returns the `Codec` for one call. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    validate(call);
    return with_quantizer(Uncompressed{}).template codec<T>(call);
  }
};

}  // namespace qcomm
