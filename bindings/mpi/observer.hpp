#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "settings.hpp"
#include "values.hpp"

namespace qcomm::run {

/// The stacks that are tried on samples.
inline constexpr std::array trial_stacks{"lossless", "fp32", "bounded(relative=1e-9)",
                                         "bounded(relative=1e-6)", "bounded(relative=1e-3)"};
using ForEachTrial = std::array<double, trial_stacks.size()>;

/// What one kind of call has done. All are doubles, so that MPI can combine the ranks' tallies.
/// *Candidates* are the calls of floats that reach the least size.
struct Tally {
  struct Sums {
    double calls = 0;
    double bytes = 0;
    double seconds = 0;
    std::array<double, 48>
        calls_below{};  ///< Element k counts sizes from 2^(k - 1) up to below 2^k.
    double candidate_bytes = 0;
    double taken_calls = 0;
    double taken_bytes = 0;
    double raw_bytes = 0;  ///< These two are as in `qcomm::Stats`.
    double wire_bytes = 0;
    double sampled_bytes = 0;      ///< The candidate bytes of the ranks that have tried samples.
    ForEachTrial trial_bytes{};    ///< What those would shrink to.
    ForEachTrial trial_seconds{};  ///< And the time to compress and restore them.
  } sums;

  struct Largest {
    double bound = -1;           ///< Negative if no call had one.
    ForEachTrial trial_error{};  ///< As a share of a sample's range.
  } largest;

  double candidate_seconds = 0;  ///< Over ranks, the least counts: that rank has waited least.
};

using Tallies = std::array<Tally, kind_count>;

struct Sample {
  Type type = Type::other;
  std::vector<std::byte> bytes;
};

/// What a call that was taken over has done.
struct Taken {
  double raw_bytes = 0;
  double wire_bytes = 0;
  std::optional<double> bound;
};

/// Counts a rank's calls, and keeps a few samples of their values. Any thread may use it.
class Observer {
 public:
  explicit Observer(const Settings& settings)
      : min_bytes_{settings.min_bytes}, takes_samples_{!settings.has_stack()} {}

  /// Counts a call that is about to send these values, and returns whether it is a candidate.
  bool count(Kind kind, const Values& sent);

  void add_time(Kind kind, double seconds, bool is_candidate);
  void add_taken(Kind kind, std::size_t bytes, const Taken& taken);

  /// Tries the stacks on the samples, once, and returns this rank's tallies.
  Tallies finish();

 private:
  static constexpr std::size_t samples_of_a_kind = 8;
  static constexpr std::size_t sample_bytes = std::size_t{64} << 10;

  void sample(Kind kind, const Values& sent);
  void try_samples();

  std::mutex mutex_;
  std::size_t min_bytes_;
  bool takes_samples_;
  bool watches_kokkos_ = false;
  Tallies tallies_{};
  std::array<std::array<Sample, samples_of_a_kind>, kind_count> samples_;
  std::minstd_rand random_;  // NOLINT(cert-*, *-random-generator-seed): runs should repeat.
};

/// Adds to the tally what the trial stacks make of the samples.
void run_trials(std::span<const Sample> samples, Tally& tally);

/// If the program runs Kokkos, has `hook` called before it ends that, and returns true.
bool call_before_kokkos_ends(std::function<void()> hook);

}  // namespace qcomm::run
