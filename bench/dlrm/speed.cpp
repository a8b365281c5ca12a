// The time of both directions of the exchange, inside real steps of the model.

#include <mpi.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "allreduce/timing.hpp"
#include "allreduce/world.hpp"
#include "dlrm/parts.hpp"
#include "support/arguments.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using dlrm::Compression;
using dlrm::Trainer;

constexpr std::size_t large_batch = 10 * global_batch;

/// The slowest rank's time.
template <class Work>
double seconds_on(const std::string& link, const Work& work) {
  if (link != "shm") empty_token_bucket();
  MPI_Barrier(MPI_COMM_WORLD);
  return over_ranks(MPI_MAX, seconds_of(work));
}

/// Only the two calls of MPI_Alltoallv that a step needs. Finding the rows, sending the ids and
/// adding the gradients are free.
class BareAlltoallv {
 public:
  BareAlltoallv(const dlrm::Tables& tables, std::size_t batch) {
    const auto owned_by = [&](int rank) {
      return static_cast<int>(std::ranges::count(tables, rank, &dlrm::Table::owner));
    };
    const int share = static_cast<int>(batch * dlrm::width) / world_size();
    for (int peer = 0; peer < world_size(); ++peer) {
      owner_.add(owned_by(world_rank()) * share);
      user_.add(owned_by(peer) * share);
    }
  }

  void forward() { move(owner_, user_); }
  void backward() { move(user_, owner_); }

 private:
  struct Side {
    std::vector<float> values;
    std::vector<int> counts;
    std::vector<int> offsets;

    void add(int count) {
      offsets.push_back(static_cast<int>(values.size()));
      counts.push_back(count);
      values.resize(values.size() + static_cast<std::size_t>(count), 1);
    }
  };

  static void move(const Side& from, Side& to) {
    MPI_Alltoallv(from.values.data(), from.counts.data(), from.offsets.data(), MPI_FLOAT,
                  to.values.data(), to.counts.data(), to.offsets.data(), MPI_FLOAT, MPI_COMM_WORLD);
  }

  Side owner_;
  Side user_;
};

/// Keeps the times of another exchange's latest calls.
class Timed : public dlrm::Exchange {
 public:
  Timed(std::unique_ptr<dlrm::Exchange> inner, std::string link)
      : inner_{std::move(inner)}, link_{std::move(link)} {}

  void forward(const dlrm::Tables& tables, const dlrm::Ids& ids, dlrm::Rows& rows) override {
    forward_seconds = seconds_on(link_, [&] { inner_->forward(tables, ids, rows); });
  }

  dlrm::ByTable<dlrm::SparseGradient> backward(const dlrm::Rows& gradients) override {
    dlrm::ByTable<dlrm::SparseGradient> result;
    backward_seconds = seconds_on(link_, [&] { result = inner_->backward(gradients); });
    traffic = inner_->traffic;
    return result;
  }

  double forward_seconds = 0;
  double backward_seconds = 0;

 private:
  std::unique_ptr<dlrm::Exchange> inner_;
  std::string link_;
};

/// Medians over steps, but for the bytes, which are the busiest rank's mean.
struct Times {
  double forward;
  double backward;
  double both;
  double mpi;
  dlrm::Flow flow;
};

/// Takes turns with the baseline, so that both meet the same noise. It changes no weight.
Times time_steps(Trainer& trainer, const Compression& compression, const std::string& link,
                 std::size_t steps) {
  constexpr std::size_t warm_up = 3;
  const std::size_t batch = trainer.batch_of(0).size();
  Timed exchange{dlrm::qcomm_exchange(trainer.tables(), compression), link};
  BareAlltoallv bare{trainer.tables(), batch};
  std::vector<double> forward;
  std::vector<double> backward;
  std::vector<double> both;
  std::vector<double> mpi;
  dlrm::Flow warm;
  for (std::size_t step = 0, done = 0; done < warm_up + steps; ++step) {
    if (trainer.batch_of(step).size() < batch) continue;
    trainer.find_gradients(trainer.batch_of(step), exchange);
    const double out = seconds_on(link, [&] { bare.forward(); });
    const double back = seconds_on(link, [&] { bare.backward(); });
    if (++done <= warm_up) {
      warm = exchange.traffic.forward + exchange.traffic.backward;
      continue;
    }
    forward.push_back(exchange.forward_seconds);
    backward.push_back(exchange.backward_seconds);
    both.push_back(forward.back() + backward.back());
    mpi.push_back(out + back);
  }
  const dlrm::Flow flow = exchange.traffic.forward + exchange.traffic.backward - warm;
  const auto a_step = [&](double bytes) {
    return over_ranks(MPI_MAX, bytes) / static_cast<double>(steps);
  };
  return {median(forward), median(backward), median(both), median(mpi),
          dlrm::Flow{a_step(flow.raw_bytes), a_step(flow.wire_bytes)}};
}

/// The first of the samples, with ids that no two of them share. There are enough for two large
/// batches.
dlrm::Clicks without_repeats(dlrm::Clicks clicks) {
  clicks.samples.resize(2 * large_batch / 7 * 8 + 8);
  std::vector<std::int32_t> ids(clicks.samples.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::mt19937_64 random{1};
  for (std::size_t t = 0; t < dlrm::table_count; ++t) {
    std::ranges::shuffle(ids, random);
    for (std::size_t i = 0; i < ids.size(); ++i) clicks.samples[i].ids[t] = ids[i];
  }
  return clicks;
}

}  // namespace

void run_speed(const DlrmSettings& settings) {
  const std::string& link = settings.link;
  Report report("Time of a step's exchange: " + std::to_string(world_size()) + " hosts, " + link,
                "speed/" + link,
                {{"forward_seconds", "forward", Unit::seconds},
                 {"backward_seconds", "backward", Unit::seconds},
                 {"seconds", "both", Unit::seconds},
                 {"mpi_seconds", "MPI", Unit::seconds},
                 {"speedup", "speed-up", Unit::factor},
                 {"wire_ratio", "wire ratio", Unit::factor},
                 {"wire_limit_seconds", "wire limit", Unit::seconds}},
                settings.figures_file);
  const auto add = [&](const std::string& name, Trainer& trainer, const Compression& compression) {
    const Times times = time_steps(trainer, compression, link, /*steps=*/17);
    std::optional<double> limit;
    if (link != "shm") limit = times.flow.wire_bytes / parse_rate(link);
    report.add(name, {times.forward, times.backward, times.both, times.mpi, times.mpi / times.both,
                      times.flow.ratio(), limit});
    return times.mpi / times.both;
  };

  Trainer trainer = trained_on(settings.clicks());
  add("deduplication", trainer, {.forward_bound = 0, .backward_bound = 0});
  add("uniform bound", trainer, {.uniform = true});
  add_figure(settings.figures_file, "speedup_" + link, add("frequency-aware", trainer, {}));
  add("frequency-aware, compact", trainer, {.compact = true});

  const dlrm::Clicks distinct = without_repeats(settings.generated);
  Trainer untrained{distinct, global_batch, /*seed=*/0};
  add_figure(settings.figures_file, "no_repeats_speedup_" + link, add("no repeats", untrained, {}));
}

void run_scale(const DlrmSettings& settings) {
  Report report("Time at ten times the batch, on generated clicks: " +
                    std::to_string(world_size()) + " ranks, " + settings.link,
                "scale",
                {{"seconds", "batch 2048", Unit::seconds},
                 {"large_seconds", "20480", Unit::seconds},
                 {"time_ratio", "growth", Unit::factor}},
                settings.figures_file);
  const auto add = [&](const std::string& name, const dlrm::Clicks& clicks) {
    const auto seconds_at = [&](std::size_t batch, std::size_t steps) {
      Trainer trainer{clicks, batch, /*seed=*/0};
      return time_steps(trainer, {}, settings.link, steps).both;
    };
    const double small = seconds_at(global_batch, 17);
    const double large = seconds_at(large_batch, 5);
    report.add(name, {small, large, large / small});
    return large / small;
  };
  add_figure(settings.figures_file, "time_ratio_10x_batch", add("Zipf", settings.generated));
  add_figure(settings.figures_file, "no_repeats_time_ratio_10x_batch",
             add("no repeats", without_repeats(settings.generated)));
}

}  // namespace bench
