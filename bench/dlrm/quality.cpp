// What compression saves, and what it costs in accuracy. None of it depends on the machine's speed.

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "allreduce/world.hpp"
#include "dlrm/parts.hpp"
#include "dlrm/plain_exchange.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using dlrm::Compression;
using dlrm::Trainer;
using Connect = std::function<std::unique_ptr<dlrm::Exchange>(const Trainer&, std::uint64_t seed)>;

Connect plain(RowFormat format) {
  return [format](const Trainer&, std::uint64_t) { return plain_exchange(format); };
}

Connect with_qcomm(Compression compression) {
  return [compression](const Trainer& trainer, std::uint64_t seed) {
    Compression seeded = scheduled(compression, trainer);
    seeded.seed = seed;
    return dlrm::qcomm_exchange(trainer.tables(), seeded);
  };
}

struct Outcome {
  dlrm::Traffic traffic;
  dlrm::Score score;
};

Outcome train_with_each_seed(const dlrm::Clicks& clicks, const Connect& connect,
                             std::uint64_t seeds) {
  Outcome mean{};
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    Trainer trainer{clicks, global_batch, seed};
    const auto exchange = connect(trainer, seed);
    for (std::size_t step = 0; step < trainer.steps_per_epoch(); ++step) {
      const dlrm::Traffic before = exchange->traffic;
      trainer.step(*exchange);
      // The loose bounds of the first half would flatter the ratios.
      if (step < trainer.steps_per_epoch() / 2) continue;
      mean.traffic.forward = mean.traffic.forward + (exchange->traffic.forward - before.forward);
      mean.traffic.backward =
          mean.traffic.backward + (exchange->traffic.backward - before.backward);
    }
    const dlrm::Score score = trainer.evaluate(*exchange);
    mean.score.log_loss += score.log_loss / static_cast<double>(seeds);
    mean.score.auc += score.auc / static_cast<double>(seeds);
  }
  return {dlrm::total_over_ranks(mean.traffic), mean.score};
}

/// Returns the full stack's log-loss over the uncompressed run's.
double compare_training(const dlrm::Clicks& clicks, const std::string& kind,
                        const DlrmSettings& settings) {
  Report report("Training on " + clicks.name + ": " + std::to_string(world_size()) +
                    " ranks, mean of " + std::to_string(settings.seeds) + " seeds",
                "training/" + kind,
                {{"forward_ratio", "forward", Unit::factor},
                 {"backward_ratio", "backward", Unit::factor},
                 {"logloss", "log-loss", Unit::number},
                 {"logloss_ratio", "/float32", Unit::fine_factor},
                 {"auc", "AUC", Unit::number}},
                settings.figures_file);
  std::optional<double> exact;
  const auto add = [&](const std::string& name, const Connect& connect) {
    const Outcome outcome = train_with_each_seed(clicks, connect, settings.seeds);
    const auto ratio = [](dlrm::Flow flow) {
      return flow.wire_bytes > 0 ? std::optional{flow.ratio()} : std::nullopt;
    };
    const double loss = outcome.score.log_loss;
    if (!exact) exact = loss;
    report.add(name, {ratio(outcome.traffic.forward), ratio(outcome.traffic.backward), loss,
                      loss / *exact, outcome.score.auc});
    return std::pair{outcome.traffic, loss / *exact};
  };

  add("uncompressed", plain(RowFormat::float32));
  add("fp16", plain(RowFormat::fp16));
  add("row-wise int8", plain(RowFormat::int8));
  add("deduplication", with_qcomm({.forward_bound = 0, .backward_bound = 0}));
  add("uniform bound", with_qcomm({.uniform = true}));
  const auto [traffic, loss_ratio] = add("frequency-aware", with_qcomm({}));
  add("frequency-aware, compact", with_qcomm({.compact = true}));
  const double zeroed = add("embeddings zeroed", [](auto&&...) { return no_embeddings(); }).second;

  add_figure(settings.figures_file, "logloss_ratio_" + kind, loss_ratio);
  add_figure(settings.figures_file, "zeroed_logloss_ratio_" + kind, zeroed);
  if (&clicks == &settings.clicks()) {
    add_figure(settings.figures_file, "forward_ratio", traffic.forward.ratio());
    add_figure(settings.figures_file, "backward_ratio", traffic.backward.ratio());
  }
  return loss_ratio;
}

/// Looks up held-out samples in trained tables, after the last training batches have warmed up the
/// counts of frequency.
class ErrorGauge {
 public:
  struct Reading {
    dlrm::Flow flow;
    double error;  ///< Squared error over squared norm, of all look-ups.
  };

  explicit ErrorGauge(const dlrm::Clicks& clicks)
      : trainer_{trained_on(clicks)},
        batch_{std::span{clicks.samples}.last(std::min(clicks.held_out(), global_batch))},
        exact_{trainer_.look_up(batch_, *plain_exchange(RowFormat::float32))} {}

  Reading measure(const Compression& compression) {
    constexpr std::size_t most_warm_up = 8;
    const auto exchange = dlrm::qcomm_exchange(trainer_.tables(), compression);
    const std::size_t steps = trainer_.steps_per_epoch();
    for (std::size_t step = steps - std::min(steps, most_warm_up); step < steps; ++step) {
      trainer_.look_up(trainer_.batch_of(step), *exchange);
    }
    const dlrm::Flow before = exchange->traffic.forward;
    const dlrm::Rows& rows = trainer_.look_up(batch_, *exchange);

    double error = 0;
    double norm = 0;
    for (std::size_t t = 0; t < dlrm::table_count; ++t) {
      for (std::size_t i = 0; i < rows[t].size(); ++i) {
        const double exact = exact_[t][i];
        error += (rows[t][i] - exact) * (rows[t][i] - exact);
        norm += exact * exact;
      }
    }
    return {dlrm::total_over_ranks({exchange->traffic.forward - before, {}}).forward,
            over_ranks(MPI_SUM, error) / over_ranks(MPI_SUM, norm)};
  }

  /// Bisects for the loosest bound that sends `bytes` or more.
  Reading measure_at(double bytes, Compression compression) {
    const auto with = [&](double bound) {
      compression.forward_bound = bound;
      return measure(compression);
    };
    double tight = 1e-5;
    double loose = 1;
    for (int round = 0; round < 12; ++round) {
      const double middle = std::sqrt(tight * loose);
      (with(middle).flow.wire_bytes >= bytes ? tight : loose) = middle;
    }
    const Reading reading = with(tight);
    if (reading.flow.wire_bytes < bytes) throw std::runtime_error("no bound sends enough bytes");
    return reading;
  }

 private:
  Trainer trainer_;
  std::span<const dlrm::Sample> batch_;
  dlrm::Rows exact_;
};

}  // namespace

void run_training(const DlrmSettings& settings) {
  const double real = settings.real ? compare_training(*settings.real, "real", settings) : 0;
  const double generated = compare_training(settings.generated, "generated", settings);
  const double worse = std::isnan(real) || real > generated ? real : generated;
  add_figure(settings.figures_file, "logloss_ratio", worse);
}

void run_error(const DlrmSettings& settings) {
  ErrorGauge gauge{settings.clicks()};
  Report report(
      "Error of looked-up rows at equal bytes: " + std::to_string(world_size()) + " ranks", "error",
      {{"forward_ratio", "forward", Unit::factor},
       {"error", "error", Unit::error},
       {"error_ratio", "/uniform", Unit::factor}},
      settings.figures_file);
  // Within a pair only frequency differs, and the uniform bound gets at least as many bytes.
  const auto add_pair = [&](const std::string& scale, ErrorGauge::Reading aware, bool absolute) {
    const ErrorGauge::Reading uniform =
        gauge.measure_at(aware.flow.wire_bytes, {.uniform = true, .absolute = absolute});
    report.add("uniform, " + scale, {uniform.flow.ratio(), uniform.error, 1});
    report.add("frequency-aware, " + scale,
               {aware.flow.ratio(), aware.error, aware.error / uniform.error});
    return uniform.error;
  };
  const ErrorGauge::Reading by_table = gauge.measure({});
  const ErrorGauge::Reading absolute =
      gauge.measure_at(by_table.flow.wire_bytes, {.absolute = true});
  const double uniform_by_table = add_pair("by table", by_table, false);
  const double uniform_absolute = add_pair("absolute", absolute, true);
  add_figure(settings.figures_file, "weighted_error_ratio",
             std::max(by_table.error / uniform_by_table, absolute.error / uniform_absolute));

  // Bounds by table spend bytes on tables of small values, which this error hardly counts.
  const double across = by_table.error / uniform_absolute;
  report.add("by table/uniform absolute", {std::nullopt, std::nullopt, across});
  add_figure(settings.figures_file, "weighted_error_ratio_across_scales", across);
}

}  // namespace bench
