#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "dlrm/clicks.hpp"
#include "dlrm/exchange.hpp"
#include "dlrm/trainer.hpp"

namespace bench {

inline constexpr std::size_t global_batch = 2048;

struct DlrmSettings {
  dlrm::Clicks generated;
  std::optional<dlrm::Clicks> real;
  std::uint64_t seeds;
  std::string link;
  std::string figures_file;  ///< Empty on all ranks but the first.

  [[nodiscard]] const dlrm::Clicks& clicks() const { return real ? *real : generated; }
};

/// Ratios and held-out log-loss of each way to exchange.
void run_training(const DlrmSettings& settings);
/// Frequency-aware bounds beside a uniform one, at equal bytes.
void run_error(const DlrmSettings& settings);
/// Time beside MPI_Alltoallv.
void run_speed(const DlrmSettings& settings);
/// Time at ten times the batch.
void run_scale(const DlrmSettings& settings);

/// Adds the example's schedule: bounds tighten over the first half of a pass of `trainer`.
inline dlrm::Compression scheduled(dlrm::Compression compression, const dlrm::Trainer& trainer) {
  compression.tighten_steps = trainer.steps_per_epoch() / 2;
  return compression;
}

/// Trains for one pass, through qcomm with the default settings.
inline dlrm::Trainer trained_on(const dlrm::Clicks& clicks) {
  dlrm::Trainer trainer{clicks, global_batch, /*seed=*/0};
  const auto exchange = dlrm::qcomm_exchange(trainer.tables(), scheduled({}, trainer));
  for (std::size_t i = 0; i < trainer.steps_per_epoch(); ++i) trainer.step(*exchange);
  return trainer;
}

}  // namespace bench
