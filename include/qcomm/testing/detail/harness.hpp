#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <qcomm/testing/detail/checks.hpp>
#include <qcomm/testing/detail/samples.hpp>
#include <qcomm/testing/detail/summing_threads.hpp>
#include <qcomm/testing/ranks.hpp>
#include <span>
#include <vector>

namespace qcomm::detail::kit {

/// The fewest ranks for which a `Tree` both encodes a partial sum and merges two messages at once.
inline constexpr int harness_ranks = 4;
inline constexpr int harness_depth = 2;

/// One call of an allreduce.
template <class T>
struct Trial {
  using ByRank = std::array<std::vector<T>, harness_ranks>;

  Operation operation = Operation::sum;
  ByRank inputs{};
  bool follows = false;  ///< Whether it shares the slot of the call before; else it has no state.
  ByRank results{};
  std::optional<double> bound{};

  [[nodiscard]] std::size_t count() const { return inputs[0].size(); }

  [[nodiscard]] double exact(std::size_t i) const {
    double sum = 0;
    for (const std::vector<T>& input : inputs) sum += double{input[i]};
    return operation == Operation::mean ? sum / harness_ranks : sum;
  }

  [[nodiscard]] double error(std::size_t i) const { return double{results[0][i]} - exact(i); }
};

/// One rank's allreduce, without its type.
template <class T>
struct AnyRank {
  std::function<Outcome(Operation, std::span<T>, std::size_t slot)> reduce;
  std::function<Stats()> stats;
};

template <class T, class C>
AnyRank<T> erase_rank(const C& compressor, const SummingThreads& transport) {
  const auto allreduce = std::make_shared<Allreduce<C, Tree, SummingThreads>>(
      compressor, Tree{.halving_from = 1024}, transport);
  return {[allreduce](Operation operation, std::span<T> values, std::size_t slot) {
            return operation == Operation::mean ? allreduce->mean(values, {.slot = slot})
                                                : allreduce->sum(values, {.slot = slot});
          },
          [allreduce] { return allreduce->stats(); }};
}

struct Conditions {
  std::size_t message_bytes = 0;
  bool native_sum = false;
};

template <class T>
struct Run {
  std::vector<Trial<T>> trials;
  double wire_share = 0;  ///< Of the uncompressed bytes.
  bool summed_natively = false;
};

/// Runs calls in order, on new allreduces whose ranks are threads.
template <class T>
struct Harness {
  std::function<AnyRank<T>(const SummingThreads&)> make;

  Run<T> operator()(std::vector<Trial<T>> trials, const Conditions& conditions = {}) const {
    std::array<SummingThreads::State, harness_ranks> states;
    std::array<Stats, harness_ranks> stats;
    std::array<AnyRank<T>, harness_ranks> ranks;
    const std::function<void(ThreadTransport&)> body = [&](ThreadTransport& threads) {
      const auto r = static_cast<std::size_t>(threads.rank());
      states[r].prefers_sum = conditions.native_sum;
      ranks[r] = make({threads, states[r]});
      std::size_t slot = 0;
      for (Trial<T>& trial : trials) {
        if (!trial.follows) ++slot;
        Guarded<T> buffer{trial.inputs[r], T{1000}};
        const Outcome outcome = ranks[r].reduce(trial.operation, buffer.inside(), slot);
        require(buffer.is_intact(), "a call writes outside its ", trial.count(), " values");
        trial.results[r] = buffer.copy();
        if (r == 0) trial.bound = outcome.bound;
      }
      stats[r] = ranks[r].stats();
    };
    testing::run_ranks(harness_ranks, body, {std::chrono::minutes{1}, conditions.message_bytes});
    double wire = 0;
    double raw = 0;
    for (const Stats& own : stats) {
      wire += static_cast<double>(own.wire_bytes);
      raw += static_cast<double>(own.raw_bytes);
    }
    return {std::move(trials), raw > 0 ? wire / raw : 0, states[0].has_summed};
  }
};

template <class T>
Trial<T> bell_trial(Operation operation, std::size_t count, double scale = 1) {
  Trial<T> trial{operation};
  for (std::size_t r = 0; r < harness_ranks; ++r) {
    trial.inputs[r] = bell_values<T>(count, count * harness_ranks + r, scale);
  }
  return trial;
}

}  // namespace qcomm::detail::kit
