#pragma once

#include <functional>
#include <qcomm/testing/detail/codec_checks.hpp>
#include <qcomm/testing/detail/error_checks.hpp>
#include <qcomm/testing/detail/repeat_checks.hpp>
#include <qcomm/testing/detail/value_checks.hpp>
#include <qcomm/testing/report.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail::kit {

/// A compressor without its type, so that the checks are compiled once for all.
template <class T>
struct AnyCompressor {
  std::string name;
  bool unbiased;
  std::function<void(const Call&)> validate;
  Rig<T> rig;
  typename CodecChecks<T>::Maker make_codec{};  ///< Empty for a staged one.
};

template <class T>
CodecChecks<T> codec_checks_for(const AnyCompressor<T>& compressor) {
  std::vector<Call> calls{{Operation::sum, 0, rig_ranks, rig_depth}};
  compressor.validate(calls[0]);
  if (!compressor.make_codec) return {};
  const Call copy{Operation::copy, 0, rig_ranks, 0};
  try {
    compressor.validate(copy);
  } catch (const InvalidArgument&) {
    return {compressor.make_codec, calls};  // It may serve reductions only.
  }
  calls.push_back(copy);
  return {compressor.make_codec, calls};
}

template <class T>
testing::Report check(const AnyCompressor<T>& compressor) {
  require_kokkos();
  testing::Report report;
  report.subject = compressor.name;
  const Rig<T>& rig = compressor.rig;
  CodecChecks<T> codec;
  // A codec that strays from its memory must not get as far as a collective, which has no margins.
  if (!run_check(report, "settings", [&] { codec = codec_checks_for(compressor); }) ||
      !run_check(report, "size bound",
                 [&] { compressor.make_codec ? codec.size_bound() : check_any_bits(rig); }) ||
      !run_check(report, "tails", [&] {
        codec.tails();
        check_lengths(rig);
        check_last_value(rig);
      })) {
    return report;
  }
  run_check(report, "zeros", [&] { check_zeros(rig); });
  std::vector<Trial<T>> poisoned;
  run_check(report, "NaN and Inf", [&] {
    poisoned = rig(poisoned_trials<T>()).trials;
    check_poison_arrives(poisoned);
  });
  run_check(report, "clean next call", [&] { check_poison_leaves(poisoned); });

  RepeatChecks<T> repeats{rig};
  run_check(report, "all ranks", [&] { repeats.on_all_ranks(); });
  // Without the same bits on a rerun, other comparisons would blame the wrong thing.
  if (run_check(report, "rerun", [&] { repeats.on_a_rerun(); })) {
    run_check(report, "cutting", [&] {
      codec.cutting();
      repeats.in_small_messages();
    });
    run_check(report, "instruction sets", [&] { repeats.on_each_isa(); });
    run_check(report, "summable", [&] { repeats.as_words(); });
  }

  if (compressor.unbiased) run_check(report, "unbiased", [&] { check_unbiased(rig); });
  run_check(report, "bounded", [&] {
    const bool for_copies = codec.bounded();
    if (!check_bounded(rig) && !for_copies) throw DoesNotApply{};
  });
  run_check(report, "lossless", [&] { codec.lossless(); });
  run_check(report, "long buffer", [&] { measure_error(rig, report); });
  return report;
}

}  // namespace qcomm::detail::kit

namespace qcomm::testing {

/// Checks what every compressor owes, and each claim that this one makes, on the host and in an
/// `Allreduce` of four threads. What the compressor throws is a failure. It changes the process's
/// instruction set for a while, so run one at a time. See docs/extending.md.
template <class T = float, class C>
[[nodiscard]] Report check_compressor(const C& compressor) {
  static_assert(Compressor<C, T>, "check_compressor takes a compressor of this element type.");
  namespace kit = qcomm::detail::kit;
  kit::AnyCompressor<T> any{compressor.describe(),
                            qcomm::detail::is_unbiased(compressor),
                            [&](const Call& call) { qcomm::detail::validate(compressor, call); },
                            {[&](const kit::SummingThreads& threads) {
                              return kit::erase_rank<T>(compressor, threads);
                            }}};
  if constexpr (!StagedCompressor<C>) {
    any.make_codec = [&](const Call& call, std::span<const T> values) {
      return kit::erase_codec<T>(compressor, call, values);
    };
  }
  return kit::check(any);
}

}  // namespace qcomm::testing
