#pragma once

#include <cstddef>
#include <qcomm/detail/exec/isa.hpp>
#include <qcomm/testing/detail/harness.hpp>
#include <string>
#include <vector>

namespace qcomm::detail::kit {

/// The checks that repeat a few calls in some other way, and expect the same bits.
template <class T>
class RepeatChecks {
 public:
  explicit RepeatChecks(const Harness<T>& harness) : harness_{&harness} {}

  void on_all_ranks() {
    for (const Trial<T>& trial : reference()) {
      for (std::size_t r = 1; r < harness_ranks; ++r) {
        require(same_bits(trial.results[0], trial.results[r]), "ranks 0 and ", r, " differ");
      }
    }
  }

  void on_a_rerun() { compare((*harness_)(calls()), "a second run"); }
  void in_small_messages() {
    compare((*harness_)(calls(), {.message_bytes = 512}), "smaller messages");
  }

  void as_words() {
    const Run<T> run = (*harness_)(calls(), {.native_sum = true});
    if (!run.summed_natively) throw DoesNotApply{};
    compare(run, "adding the messages as words");
  }

  void on_each_isa() {
    struct Restorer {
      Isa best = active_isa();
      ~Restorer() { active_isa() = best; }
    } const restorer;
    if (restorer.best == Isa::baseline) throw DoesNotApply{};
    reference();
    for (int level = 0; level < static_cast<int>(restorer.best); ++level) {
      active_isa() = static_cast<Isa>(level);
      compare((*harness_)(calls()), text(name(active_isa()), " in place of ", name(restorer.best)));
    }
  }

 private:
  /// The calls to repeat. The third uses the state that the second leaves.
  static std::vector<Trial<T>> calls() {
    std::vector trials{bell_trial<T>(Operation::sum, 1000), bell_trial<T>(Operation::mean, 8192),
                       bell_trial<T>(Operation::mean, 8192, 3),
                       bell_trial<T>(Operation::sum, 4099)};
    trials[2].follows = true;
    return trials;
  }

  const std::vector<Trial<T>>& reference() {
    if (reference_.empty()) reference_ = (*harness_)(calls()).trials;
    return reference_;
  }

  void compare(const Run<T>& run, const std::string& change) {
    for (std::size_t t = 0; t < run.trials.size(); ++t) {
      require(same_bits(run.trials[t].results[0], reference()[t].results[0]), "with ", change,
              ", call ", t, " gives other bits");
    }
  }

  const Harness<T>* harness_;
  std::vector<Trial<T>> reference_;
};

}  // namespace qcomm::detail::kit
