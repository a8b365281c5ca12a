#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "allreduce/world.hpp"
#include "stragglers/parts.hpp"
#include "stragglers/runs.hpp"
#include "support/images.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

constexpr std::size_t sync_rounds = 200;
constexpr std::array rates{0.0125F, 0.025F, 0.05F, 0.1F, 0.2F};

using Runs = std::vector<Run>;

double final_loss(const Runs& runs) {
  double sum = 0;
  for (const Run& run : runs) sum += run.losses.back();
  return sum / static_cast<double>(runs.size());
}

double seconds_of(const Runs& runs) {
  double sum = 0;
  for (const Run& run : runs) sum += run.times.back();
  return sum;
}

/// When the mean loss over the seeds first reaches the target, in their mean time.
double time_to(double target, const Runs& runs) {
  double loss_before = HUGE_VAL;
  double time_before = 0;
  for (std::size_t check = 0; check < runs[0].losses.size(); ++check) {
    double loss = 0;
    double time = 0;
    for (const Run& run : runs) {
      loss += run.losses[check] / static_cast<double>(runs.size());
      time += run.times[(check + 1) * rounds_a_check - 1] / static_cast<double>(runs.size());
    }
    if (loss <= target) return time - (time - time_before) * (target - loss) / (loss_before - loss);
    loss_before = loss;
    time_before = time;
  }
  return HUGE_VAL;
}

class Contest {
 public:
  Contest(const StragglerSettings& settings, std::string name, const Weather& weather)
      : settings_{&settings},
        name_{std::move(name)},
        weather_{weather},
        task_{find_images(settings.data).train, name_ == "skewed"} {
    if (world_size() != workers) throw std::invalid_argument("this takes eight ranks");
  }

  /// The best of the recipes at any rate, on the virtual clock and on seeds of its own. Where no
  /// `target` is given or reached, the final loss decides. It also returns that loss.
  std::pair<Recipe, double> tune(const std::vector<Recipe>& recipes, double target = 0) {
    std::vector<Recipe> tried;
    std::vector<std::array<double, 2>> scores;
    for (Recipe recipe : recipes) {
      for (const float rate : rates) {
        recipe.rate = rate;
        scores.push_back({0, 0});
        tried.push_back(recipe);
        if (std::cmp_not_equal(tried.size() % workers, world_rank())) continue;
        Runs runs;
        for (weather_.seed = 101; weather_.seed <= 103; ++weather_.seed)
          runs.push_back(run_simulated(task_, recipe, weather_));
        scores.back() = {time_to(target, runs), final_loss(runs)};
      }
    }
    MPI_Allreduce(MPI_IN_PLACE, scores.data(), 2 * static_cast<int>(scores.size()), MPI_DOUBLE,
                  MPI_SUM, MPI_COMM_WORLD);
    const auto best = std::ranges::min_element(scores);
    return {tried[static_cast<std::size_t>(best - scores.begin())], (*best)[1]};
  }

  Runs measure(const Recipe& recipe) {
    Runs runs;
    for (weather_.seed = 1; std::cmp_less_equal(weather_.seed, settings_->seeds); ++weather_.seed) {
      const Run& run = runs.emplace_back(run_on_mpi(task_, recipe, weather_));
      const std::string key = name_ + "/" + recipe.name + "/seed-" + std::to_string(weather_.seed);
      add_series(settings_->figures_file, key + "/times", run.times);
      add_series(settings_->figures_file, key + "/losses", run.losses);
    }
    return runs;
  }

  void show(const std::string& key, double value) const {
    show_figure(settings_->figures_file, key, value);
  }

  /// Leaves out the three rounds after each move.
  void show_naming(const Runs& runs) {
    double named = 0;
    double slow = 0;
    double both = 0;
    weather_.seed = 0;
    for (const Run& run : runs) {
      ++weather_.seed;
      for (std::size_t round = 0; round < run.named.size(); ++round) {
        if (round % rounds_a_move < 3 || run.named[round] < 0) continue;
        const auto truth = static_cast<unsigned>(weather_.stragglers(round));
        named += std::popcount(static_cast<unsigned>(run.named[round]));
        slow += std::popcount(truth);
        both += std::popcount(truth & static_cast<unsigned>(run.named[round]));
      }
    }
    const std::string own = name_ == "three" ? "" : name_ + "/";
    show(own + "precision", both / named);
    show(own + "recall", both / slow);
  }

 private:
  const StragglerSettings* settings_;
  std::string name_;
  Weather weather_;
  Task task_;
};

Recipe synchronous() {
  return {"synchronous", Method::synchronous, {.staleness = 0}, 0, sync_rounds};
}

Recipe at_rate_of(const Recipe& sync, Method method) {
  return {method == Method::shared_work ? "shared-work" : "adaptive",
          method,
          {},
          sync.rate,
          sync.rounds};
}

void race(const StragglerSettings& settings, const std::string& name, const Weather& weather) {
  Contest contest{settings, name, weather};
  const auto [sync, simulated_loss] = contest.tune({synchronous()});
  std::vector<Recipe> quorums;
  std::vector<Recipe> backups;
  for (const int left_out : {1, 2, 3, 4}) {
    quorums.push_back({"quorum-" + std::to_string(workers - left_out),
                       Method::semi_async,
                       {.quorum = workers - left_out},
                       0,
                       2 * sync_rounds});
    backups.push_back({"backups-" + std::to_string(left_out),
                       Method::semi_async,
                       {.backups = left_out},
                       0,
                       2 * sync_rounds});
  }
  const auto best = [&, target = 1.01 * simulated_loss](const std::vector<Recipe>& recipes) {
    return contest.tune(recipes, target).first;
  };
  Recipe shared = at_rate_of(sync, Method::shared_work);
  shared.rounds += rounds_a_move;
  const std::array recipes{sync, best({{"adaptive", Method::semi_async, {}, 0, 2 * sync_rounds}}),
                           best(quorums), best(backups), shared};

  Report report{"Time to the target loss; stragglers: " + name,
                name,
                {{"rate", "rate", Unit::number},
                 {"seconds", "to target", Unit::seconds},
                 {"round", "a round", Unit::seconds}},
                settings.figures_file};
  std::vector<Runs> runs;
  std::vector<double> times;
  for (const Recipe& recipe : recipes) {
    runs.push_back(contest.measure(recipe));
    times.push_back(time_to(1.01 * final_loss(runs[0]), runs.back()));
    double round = 0;
    for (const Run& run : runs.back())
      round += run.times.back() / static_cast<double>(recipe.rounds) / settings.seeds;
    report.add(recipe.name, {recipe.rate, times.back(), round});
  }
  const bool is_three = name == "three";
  contest.show(is_three ? "gain_over_sync" : "redrawn/gain_over_sync", times[0] / times[1]);
  contest.show(is_three ? "three/gain_over_quorum" : "gain_over_quorum", times[2] / times[1]);
  contest.show(is_three ? "three/gain_over_static" : "gain_over_static", times[3] / times[1]);
  contest.show(name + "/shared_work_gain_over_sync", times[0] / times[4]);
  contest.show_naming(runs[1]);
}

}  // namespace

void run_three(const StragglerSettings& settings) { race(settings, "three", {}); }

void run_redrawn(const StragglerSettings& settings) { race(settings, "redrawn", {.fewest = 0}); }

void run_skewed(const StragglerSettings& settings) {
  Contest contest{settings, "skewed", {}};
  const Recipe sync = contest.tune({synchronous()}).first;
  std::cout << "\nSkewed shards and three stragglers: the final loss over the synchronous run's\n";
  const Runs exact = contest.measure(sync);
  const Runs shared = contest.measure(at_rate_of(sync, Method::shared_work));
  Recipe adaptive = at_rate_of(sync, Method::semi_async);
  adaptive.rounds = 280;  // A round has 5.75 of 8 gradients.
  contest.show("skewed_loss_ratio", final_loss(shared) / final_loss(exact));
  contest.show("skewed/shared_work_gain_over_sync", seconds_of(exact) / seconds_of(shared));
  contest.show("skewed/loss_ratio_without_sharing",
               final_loss(contest.measure(adaptive)) / final_loss(exact));
}

void run_calm(const StragglerSettings& settings) {
  Contest contest{settings, "calm", {.fewest = 0, .most = 0}};
  Recipe sync = synchronous();
  sync.rate = rates[1];
  std::cout << "\nNo straggler: the time for the same rounds, beyond that with MPI_Allreduce\n";
  const double base = seconds_of(contest.measure(sync));
  contest.show("calm_overhead",
               seconds_of(contest.measure(at_rate_of(sync, Method::semi_async))) / base - 1);
}

}  // namespace bench
