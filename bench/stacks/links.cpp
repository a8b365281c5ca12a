// The parts that time MPI ranks.

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "allreduce/timing.hpp"
#include "allreduce/world.hpp"
#include "dense_layer.hpp"
#include "stacks/collectives.hpp"
#include "stacks/parts.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

/// Times sums of one buffer.
class Course {
 public:
  Course(Input input, const StackSettings& settings)
      : link_(settings.link),
        input_(input(world_rank(), settings.bytes / sizeof(float))),
        values_(input_.size()),
        exact_(exact_sum(world_size(), input_.size(), input)) {}

  [[nodiscard]] std::string title() const {
    return std::to_string(world_size()) + " ranks on " + link_ + ", " +
           size_name(input_.size() * sizeof(float));
  }

  struct Result {
    double seconds;
    double error;
  };

  /// Medians after a round to warm up. The contenders take turns, so that a slow spell of the
  /// machine falls on all of them.
  std::vector<Result> race(const std::vector<Contender>& contenders, int rounds) {
    const Stopwatch stopwatch{
        {.length = input_.size(), .calls = 1}, input_, values_, link_ != "shm"};
    std::vector<std::vector<double>> samples(contenders.size());
    std::vector<Result> results(contenders.size());
    for (int round = 0; round <= rounds; ++round) {
      for (std::size_t i = 0; i < contenders.size(); ++i) {
        const double seconds = stopwatch.sample(contenders[i]);
        if (round > 0) samples[i].push_back(seconds);
        if (round == rounds) {
          results[i] = {median(samples[i]), relative_squared_error(values_, exact_)};
        }
      }
    }
    return results;
  }

 private:
  std::string link_;
  std::vector<float> input_;
  std::vector<float> values_;
  std::vector<double> exact_;
};

/// A model's arithmetic, as slices of one matrix product each.
class Products {
 public:
  std::size_t slices = 100;

  void run(const std::function<void()>& after_slice = [] {}) {
    for (std::size_t slice = 0; slice < slices; ++slice) {
      demo::multiply({factor_.data()}, {factor_.data()}, {side, side, side}, product_.data());
      after_slice();
    }
  }

 private:
  static constexpr std::size_t side = 256;

  std::vector<float> factor_ = gaussian(0, side* side);
  std::vector<float> product_ = factor_;
};

template <class Step>
Contender step_of(const std::string& name, const Step& step) {
  return {.name = name,
          .sum = [step](std::span<const float> /*input*/, std::span<float> own) { step(own); }};
}

}  // namespace

void run_hadamard_speed(const StackSettings& settings) {
  Course course(student_t, settings);
  std::vector<Contender> contenders = mpi_contenders();
  const std::size_t baselines = contenders.size();
  contenders.push_back(unrotated_contender(4));
  contenders.push_back(rotated_contender(4));
  const std::vector<Course::Result> results = course.race(contenders, 5);
  double best_mpi = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < baselines; ++i) {
    best_mpi = std::min(best_mpi, results[i].seconds);
  }

  Report report("Student t (3), " + course.title(), "stacks/hadamard/" + settings.link,
                {{"seconds", "time", Unit::seconds},
                 {"speedup", "speed-up", Unit::factor},
                 {"error", "error", Unit::error}},
                settings.figures_file);
  for (std::size_t i = 0; i < results.size(); ++i) {
    report.add(contenders[i].name,
               {results[i].seconds, best_mpi / results[i].seconds, results[i].error});
  }
  add_figure(settings.figures_file, "hadamard_speedup_" + settings.link,
             best_mpi / results.back().seconds);
}

void run_overlap(const StackSettings& settings) {
  int threading = 0;
  MPI_Query_thread(&threading);
  const bool has_thread = threading == MPI_THREAD_MULTIPLE;
  const std::string mode = has_thread ? "thread" : "progress";

  Course course(gaussian, settings);
  const Overlapper overlapper = make_overlapper(8, true);
  const Overlapper copying = make_overlapper(8, false);
  Products products;
  const Contender exchange = step_of("exchange alone", overlapper.sum);
  const Contender computation =
      step_of("computation alone", [&](std::span<float> /*values*/) { products.run(); });
  // The second pass corrects what the first took from a short computation.
  for (int pass = 0; pass < 2; ++pass) {
    const auto alone = course.race({exchange, computation}, 3);
    products.slices = static_cast<std::size_t>(
        std::ceil(static_cast<double>(products.slices) * alone[0].seconds / alone[1].seconds));
  }

  const auto blocking = [&](std::span<float> values) {
    overlapper.sum(values);
    products.run();
  };
  const auto started = [&](const Overlapper& on, bool calls_progress) {
    return [&products, &on, calls_progress](std::span<float> values) {
      on.sum_during(values, [&](const auto& progress) {
        calls_progress ? products.run(progress) : products.run();
      });
    };
  };
  const std::string attended = has_thread ? "start, wait" : "start, progress, wait";
  std::vector<Contender> steps{exchange, computation, step_of("blocking", blocking)};
  if (!has_thread) steps.push_back(step_of("start, wait", started(copying, false)));
  steps.push_back(step_of(attended, started(copying, !has_thread)));
  steps.push_back(step_of("the same, with borrow", started(overlapper, !has_thread)));
  const std::vector<Course::Result> results = course.race(steps, 7);
  const Course::Result& blocked = results[2];
  if (!(results.back().error < 2 * blocked.error)) {
    throw std::runtime_error("the sum that was started is not the blocking one");
  }

  Report report("Overlap at 8 bits under " +
                    std::string(has_thread ? "MPI_THREAD_MULTIPLE, " : "plain MPI_Init, ") +
                    course.title() + ", " + std::to_string(products.slices) + " slices of work",
                "stacks/overlap/" + mode + "/" + settings.link,
                {{"seconds", "time", Unit::seconds}, {"speedup", "speed-up", Unit::factor}},
                settings.figures_file);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const double seconds = results[i].seconds;
    report.add(steps[i].name,
               {seconds, i < 2 ? std::nullopt : std::optional{blocked.seconds / seconds}});
  }
  add_figure(settings.figures_file, "overlap_" + mode + "_speedup_" + settings.link,
             blocked.seconds / results.back().seconds);
  add_figure(settings.figures_file, "overlap_" + mode + "_work_over_exchange_" + settings.link,
             results[1].seconds / results[0].seconds);
}

}  // namespace bench
