#pragma once

#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/sparse/coded_values.hpp>
#include <string>

namespace qcomm {

/// Sends the positions of what `sparsifier` keeps, and hands the values there to `quantizer`. A
/// sparsifier has `describe()`, `static constexpr bool sparsifies = true`, and `sparsify(stage)`,
/// which sets inputs to zero and adds what it drops to the errors, as `TopK` does.
template <class S, class Q>
struct Quantized {
  static_assert(
      requires { requires S::sparsifies; },
      "Quantized takes a sparsifier first, as in Quantized{TopK{}, BlockQuantizer{}}.");
  static_assert(
      detail::QuantizesValues<Q, float> || detail::QuantizesValues<Q, double>,
      "Quantized hands its values to a compressor of fixed rate that needs no other rank, "
      "such as BlockQuantizer, Fp16 or Signs.");

  static constexpr bool staged = true;
  static constexpr bool needs_allreduce = detail::NeedsAllreduce<S>;
  static constexpr bool runs_on_device = DeviceCompressor<S> && DeviceCompressor<Q>;

  S sparsifier{};
  Q quantizer{};

  [[nodiscard]] bool keeps_state() const { return detail::keeps_state(sparsifier); }

  void validate(const Call& call) const {
    detail::validate(sparsifier, call);
    detail::SparseValues<Q>{quantizer}.validate(call);
  }

  [[nodiscard]] std::string describe() const {
    return detail::text("Quantized(", sparsifier.describe(), ", ", quantizer.describe(), ")");
  }

  template <class Stage>
  void run(Stage& stage) const {
    sparsifier.sparsify(stage);
    stage.run(detail::SparseValues<Q>{quantizer});
  }
};

template <class S, class Q>
Quantized(S, Q) -> Quantized<S, Q>;

}  // namespace qcomm
