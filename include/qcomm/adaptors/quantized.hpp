#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/sparse/coded_values.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <string>

namespace qcomm {

/// Sends the positions of what `sparsifier` keeps, and hands the values there to `quantizer`. A
/// sparsifier has `describe()`, `static constexpr bool sparsifies = true`, and `sparsify(stage)`,
/// which sets inputs to zero and adds what it drops to the errors, as `TopK` does. One that
/// encodes the positions itself, as `NOfM` does, has instead `with_quantizer(quantizer)`, which
/// returns the compressor to run.
template <class S, class Q>
struct Quantized {
  static_assert(
      requires { requires S::sparsifies; } || detail::EncodesPositions<S, Q>,
      "Quantized takes a sparsifier first, as in Quantized{TopK{}, BlockQuantizer{}}.");
  static_assert(
      detail::QuantizesValues<Q, float> || detail::QuantizesValues<Q, double>,
      "Quantized hands its values to a compressor of fixed rate that needs no other rank, "
      "such as BlockQuantizer, Fp16 or Signs.");

  static constexpr bool staged = true;                                ///< See `StagedCompressor`.
  static constexpr bool needs_allreduce = detail::NeedsAllreduce<S>;  ///< As in `sparsifier`.
  /// See `DeviceCompressor`.
  static constexpr bool runs_on_device = DeviceCompressor<S> && DeviceCompressor<Q>;

  S sparsifier{};  ///< Chooses the values to send.
  Q quantizer{};   ///< Encodes them. It must have a fixed rate, and need no `Summary`.

  /// Returns whether `sparsifier` keeps state.
  [[nodiscard]] bool keeps_state() const { return detail::keeps_state(sparsifier); }

  /// Returns true unless it keeps state. See `StagedCompressor`.
  [[nodiscard]] bool applies_per_message() const { return !keeps_state(); }

  /// Throws `InvalidArgument` if the sparsifier or the quantizer has unusable settings.
  void validate(const Call& call) const {
    detail::validate(sparsifier, call);
    detail::SparseValues<Q>{quantizer}.validate(call);
  }

  /// Returns its name and the descriptions of both members.
  [[nodiscard]] std::string describe() const {
    return detail::text("Quantized(", sparsifier.describe(), ", ", quantizer.describe(), ")");
  }

  /// Sparsifies the inputs, and exchanges the remaining values, quantized, with their positions.
  template <class Stage>
  void run(Stage& stage) const {
    if constexpr (detail::EncodesPositions<S, Q>) {
      stage.run(sparsifier.with_quantizer(quantizer));
    } else {
      sparsifier.sparsify(stage);
      stage.run(detail::SparseValues<Q>{quantizer});
    }
  }
};

/// Deduces the types in `Quantized{sparsifier, quantizer}`.
template <class S, class Q>
Quantized(S, Q) -> Quantized<S, Q>;

}  // namespace qcomm
