#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <functional>
#include <qcomm/detail/util/compressor_traits.hpp>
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
struct Subject {
  std::string name;
  bool unbiased;
  std::function<void(const Call&)> validate;
  Harness<T> harness;
  typename CodecChecks<T>::View view;
};

template <class T>
CodecChecks<T> codec_checks_for(const Subject<T>& compressor) {
  std::vector<Call> calls{{Operation::sum, 0, harness_ranks, harness_depth}};
  compressor.validate(calls[0]);
  if (compressor.view.is_staged()) return {};
  const Call copy{Operation::copy, 0, harness_ranks, 0};
  try {
    compressor.validate(copy);
  } catch (const InvalidArgument&) {
    return {compressor.view, calls};  // It may serve reductions only.
  }
  calls.push_back(copy);
  return {compressor.view, calls};
}

template <class T>
testing::Report check(const Subject<T>& compressor) {
  require_kokkos();
  testing::Report report;
  report.subject = compressor.name;
  const Harness<T>& harness = compressor.harness;
  CodecChecks<T> codec;
  // A codec that strays from its memory must not get as far as a collective, which has no margins.
  if (!run_check(report, "settings", [&] { codec = codec_checks_for(compressor); }) ||
      !run_check(
          report, "size bound",
          [&] { compressor.view.is_staged() ? check_any_bits(harness) : codec.size_bound(); }) ||
      !run_check(report, "tails", [&] {
        codec.tails();
        check_lengths(harness);
        check_last_value(harness);
      })) {
    return report;
  }
  run_check(report, "zeros", [&] { check_zeros(harness); });
  std::vector<Trial<T>> poisoned;
  run_check(report, "NaN and Inf", [&] {
    poisoned = harness(poisoned_trials<T>()).trials;
    check_poison_arrives(poisoned);
  });
  run_check(report, "clean next call", [&] { check_poison_leaves(poisoned); });

  RepeatChecks<T> repeats{harness};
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

  if (compressor.unbiased) run_check(report, "unbiased", [&] { check_unbiased(harness); });
  run_check(report, "bounded", [&] {
    const bool for_copies = codec.bounded();
    if (!check_bounded(harness) && !for_copies) throw DoesNotApply{};
  });
  run_check(report, "lossless", [&] { codec.lossless(); });
  run_check(report, "long buffer", [&] { measure_error(harness, report); });
  return report;
}

}  // namespace qcomm::detail::kit

namespace qcomm::testing {

/// Checks that a compressor meets the contract of `Compressor`, and each claim that it makes, such
/// as being unbiased. The checks run on the host, in an `Allreduce` of four threads. What the
/// compressor throws in them is reported as a failure. It changes the process's instruction set for
/// a while, so run one at a time. See docs/extending.md.
template <class T = float, class C>
[[nodiscard]] Report check_compressor(const C& compressor) {
  static_assert(Compressor<C, T>, "check_compressor takes a compressor of this element type.");
  namespace kit = qcomm::detail::kit;
  const kit::Subject<T> any{
      compressor.describe(),
      qcomm::detail::is_unbiased(compressor),
      [&](const Call& call) { qcomm::detail::validate(compressor, call); },
      {[&](const kit::SummingThreads& threads) { return kit::erase_rank<T>(compressor, threads); }},
      qcomm::detail::view_of<T, Kokkos::DefaultHostExecutionSpace>(compressor)};
  return kit::check(any);
}

}  // namespace qcomm::testing
