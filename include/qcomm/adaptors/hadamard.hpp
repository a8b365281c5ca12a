#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/rotation/rotation.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>
#include <string>

namespace qcomm {

/// Rotates each block with a randomized Hadamard transform before `compressor`, and back after it.
/// That spreads outliers over the block, so data with heavy tails gets the error of Gaussian data.
/// The random signs change at each call, and nothing is padded. A NaN or an Inf spoils its whole
/// block, and an error bound of `compressor` no longer holds for single values.
template <class C>
struct Hadamard {
  static_assert(Compressor<C, float> || Compressor<C, double>,
                "Hadamard wraps a compressor, as in qcomm::Hadamard{qcomm::BlockQuantizer{}}.");
  static_assert(
      !detail::AlwaysKeepsState<C>,
      "Hadamard cannot wrap ErrorFeedback or LowRank, whose state would lie in a basis that "
      "changes at every call: write ErrorFeedback{Hadamard{compressor}}.");

  static constexpr bool staged = true;                                ///< See `StagedCompressor`.
  static constexpr bool runs_on_device = DeviceCompressor<C>;         ///< See `DeviceCompressor`.
  static constexpr bool needs_allreduce = detail::NeedsAllreduce<C>;  ///< As in `compressor`.

  C compressor{};            ///< Compresses the rotated values. It must keep no state.
  std::size_t block = 1024;  ///< The values that are rotated together: a power of two, up to 2^24.
  std::uint64_t seed = 0;    ///< Seeds the random signs.

  /// Throws `InvalidArgument` if `block` is out of range, or if `compressor` keeps state, has a
  /// finite fill value or has unusable settings.
  void validate(const Call& call) const {
    if (!std::has_single_bit(block) || block > std::size_t{1} << 24) {
      throw InvalidArgument(
          detail::text("Hadamard: block is ", block, "; use a power of two, up to 2^24"));
    }
    if (detail::keeps_state(compressor)) {
      throw InvalidArgument("Hadamard cannot wrap " + compressor.describe() +
                            ", which keeps state");
    }
    detail::refuse_markers("Hadamard", compressor);
    detail::validate(compressor, call);
  }

  /// Returns whether `compressor` is unbiased.
  [[nodiscard]] bool unbiased() const { return detail::is_unbiased(compressor); }

  /// Returns whether `compressor` applies to each message. See `StagedCompressor`.
  [[nodiscard]] bool applies_per_message() const { return detail::applies_per_message(compressor); }

  /// Returns its name and settings, with the description of `compressor`.
  [[nodiscard]] std::string describe() const {
    return detail::text("Hadamard(", compressor.describe(), ", block=", block, ", seed=", seed,
                        ")");
  }

  /// Rotates the inputs, runs `compressor`, and rotates the outputs back.
  template <class Stage>
  void run(Stage& stage) const {
    using T = typename Stage::Value;
    // The label keeps the signs apart from the draws of a compressor with the same seed.
    const Random random = Random{seed}.fork(stage.call().number).fork(-1);
    detail::Launcher<detail::SpaceOfStage<Stage>> launcher{stage};
    const detail::Rotation<T, detail::SpaceOfStage<Stage>> rotation{launcher, block, random};
    stage.run_between(
        block, [&](std::span<T> values) { rotation.apply(values, false); }, compressor,
        [&](std::span<T> values) { rotation.apply(values, true); });
  }
};

/// Deduces the type in `Hadamard{compressor}`, which a block and a seed may follow.
template <class C>
Hadamard(C, std::size_t = 0, std::uint64_t = 0) -> Hadamard<C>;

}  // namespace qcomm
