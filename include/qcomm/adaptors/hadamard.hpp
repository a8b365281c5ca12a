#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/rotation/rotation.hpp>
#include <span>
#include <string>

namespace qcomm {

/// Rotates each block with a randomized Hadamard transform before `compressor`, and back after it.
/// That spreads outliers, so heavy tails err like Gaussian values. The signs are fresh at each
/// call, and nothing is padded. A NaN or an Inf spoils its block, and no bound on single values is
/// left.
template <class C>
struct Hadamard {
  static_assert(Compressor<C, float> || Compressor<C, double>,
                "Hadamard wraps a compressor, as in qcomm::Hadamard{qcomm::BlockQuantizer{}}.");
  static_assert(
      !detail::AlwaysKeepsState<C>,
      "Hadamard cannot wrap ErrorFeedback or LowRank, whose state would lie in a basis that "
      "changes at every call: write ErrorFeedback{Hadamard{compressor}}.");

  static constexpr bool staged = true;
  static constexpr bool runs_on_device = DeviceCompressor<C>;
  static constexpr bool needs_allreduce = detail::NeedsAllreduce<C>;

  C compressor{};
  std::size_t block = 1024;  ///< A power of two, up to 2^24.
  std::uint64_t seed = 0;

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

  [[nodiscard]] bool unbiased() const { return detail::is_unbiased(compressor); }

  [[nodiscard]] std::string describe() const {
    return detail::text("Hadamard(", compressor.describe(), ", block=", block, ", seed=", seed,
                        ")");
  }

  template <class Stage>
  void run(Stage& stage) const {
    using T = typename Stage::Value;
    // The label keeps the signs apart from the draws of a compressor with the same seed.
    const Random random = Random{seed}.fork(stage.call().number).fork(-1);
    const detail::Rotation<T, std::remove_cvref_t<decltype(stage.space())>> rotation{
        stage.launcher(), block, random};
    stage.run_between(
        block, [&](std::span<T> values) { rotation.apply(values, false); }, compressor,
        [&](std::span<T> values) { rotation.apply(values, true); });
  }
};

template <class C>
Hadamard(C, std::size_t = 0, std::uint64_t = 0) -> Hadamard<C>;

}  // namespace qcomm
