#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>
#include <string>

namespace qcomm {

/// Keeps the error that `compressor` makes on this rank, in partial sums too, and adds this
/// residual to the input of the next call with the same `CallOptions::slot`. So over time the
/// results add up to the inputs. A call whose result or error is not finite leaves the residual as
/// it was, since a training loop skips that step.
template <class C>
struct ErrorFeedback {
  static_assert(
      !requires { requires C::feeds_back; },
      "One ErrorFeedback keeps every error of a stack: leave the second one out.");
  static_assert(Compressor<C, float> || Compressor<C, double>,
                "ErrorFeedback wraps a compressor, as in qcomm::ErrorFeedback{qcomm::TopK{}}.");

  static constexpr bool staged = true;      ///< See `StagedCompressor`.
  static constexpr bool feeds_back = true;  ///< Lets a second `ErrorFeedback` refuse to wrap it.
  static constexpr bool runs_on_device = DeviceCompressor<C>;         ///< See `DeviceCompressor`.
  static constexpr bool needs_allreduce = detail::NeedsAllreduce<C>;  ///< As in `compressor`.

  C compressor{};  ///< The compressor whose errors are fed back.

  static constexpr bool keeps_state() { return true; }  ///< Each slot keeps its residual.
  /// Throws `InvalidArgument` if `compressor` has a finite fill value or unusable settings.
  void validate(const Call& call) const {
    detail::refuse_markers("ErrorFeedback", compressor);
    detail::validate(compressor, call);
  }

  /// Returns its name and the description of `compressor`.
  [[nodiscard]] std::string describe() const {
    return "ErrorFeedback(" + compressor.describe() + ")";
  }

  /// Adds the residual to the inputs, runs `compressor`, and keeps its errors as the new residual.
  template <class Stage>
  void run(Stage& stage) const {
    using T = typename Stage::Value;
    std::size_t count = 0;
    for (const std::span<T> part : stage.inputs()) count += part.size();
    const std::span<T> residual = stage.state(count);
    T* next = residual.data();
    for (const std::span<T> part : stage.inputs()) {
      detail::add_scaled(stage.space(), part.data(), std::span<const T>{next, part.size()}, T{1});
      next += part.size();
    }
    const auto scratch = stage.template scratch<std::byte>(max_summary_bytes);
    stage.track_errors();
    stage.run(compressor);

    const auto are_below = [&](const auto& parts, double limit) {
      return std::ranges::all_of(parts, [&](std::span<const T> part) {
        return detail::measure_norms(stage.space(), part, false, scratch).largest < limit;
      });
    };
    if (!are_below(stage.outputs(), stage.limit()) || !are_below(stage.errors(), HUGE_VAL)) return;
    next = residual.data();
    for (const std::span<T> part : stage.errors()) {
      detail::Backend<detail::SpaceOfStage<Stage>>::copy(stage.space(), next, part.data(),
                                                         part.size_bytes());
      next += part.size();
    }
  }
};

/// Deduces the type in `ErrorFeedback{compressor}`.
template <class C>
ErrorFeedback(C) -> ErrorFeedback<C>;

}  // namespace qcomm
