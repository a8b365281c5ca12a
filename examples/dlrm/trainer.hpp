#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "clicks.hpp"
#include "exchange.hpp"
#include "network.hpp"
#include "score.hpp"
#include "tables.hpp"

namespace dlrm {

/// Trains a DLRM over MPI_COMM_WORLD: each rank owns some of the tables, and takes a share of every
/// batch. The number of ranks changes the result only by rounding. Constructing it is
/// collective, as is every call that takes an exchange.
class Trainer {
 public:
  /// `clicks` must be the same on every rank, and outlive the trainer.
  Trainer(const Clicks& clicks, std::size_t batch, std::uint64_t seed);

  [[nodiscard]] const Tables& tables() const { return tables_; }
  /// The training samples in order, cut into batches. The last may be short.
  [[nodiscard]] std::size_t steps_per_epoch() const;
  [[nodiscard]] std::span<const Sample> batch_of(std::size_t step) const;

  /// Learns from the next batch.
  void step(Exchange& exchange);
  /// Scores the held-out samples, on the rows that `exchange` delivers.
  Score evaluate(Exchange& exchange);

  /// The first parts of a step, which change no weight. Each rank takes its share of `batch`.
  const Rows& look_up(std::span<const Sample> batch, Exchange& exchange);
  ByTable<SparseGradient> find_gradients(std::span<const Sample> batch, Exchange& exchange);

 private:
  [[nodiscard]] std::span<const Sample> share_of(std::span<const Sample> batch) const;
  void update_network();
  void update_table(std::size_t table, SparseGradient gradient);

  std::span<const Sample> training_;
  std::span<const Sample> held_out_;
  std::size_t batch_;
  std::size_t rank_ = 0;
  std::size_t ranks_ = 1;
  std::size_t steps_ = 0;

  Network network_;
  DenseSum sum_ = qcomm_sum();
  std::vector<float> gradient_;
  std::vector<float> mean_gradient_;
  std::vector<float> mean_square_;

  Tables tables_;
  ByTable<std::vector<float>> row_squares_;
  Ids ids_;
  Rows rows_;
  Rows row_gradients_;
};

/// What all ranks have sent together. Collective.
Traffic total_over_ranks(const Traffic& own);

}  // namespace dlrm
