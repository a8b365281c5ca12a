#include "trainer.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <qcomm/core/random.hpp>
#include <string>

#include "dense_layer.hpp"

namespace dlrm {
namespace {

constexpr float network_rate = 0.005F;
constexpr float table_rate = 0.02F;

float log_odds_of(std::span<const Sample> samples) {
  const auto clicks = static_cast<float>(std::ranges::count(samples, true, &Sample::clicked));
  return std::log((clicks + 1) / (static_cast<float>(samples.size()) - clicks + 1));
}

std::size_t rows_of(std::size_t table, const Clicks& clicks) {
  std::int32_t last = 0;
  for (const Sample& sample : clicks.samples) last = std::max(last, sample.ids[table]);
  return static_cast<std::size_t>(last) + 1;
}

/// Uniform, and smaller in larger tables, as in the original DLRM.
std::vector<float> random_weights(std::size_t rows, qcomm::Random random) {
  const float reach = 1 / std::sqrt(static_cast<float>(rows));
  std::vector<float> weights(rows * width);
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = reach * (2 * random.uniform(i) - 1);
  return weights;
}

}  // namespace

Trainer::Trainer(const Clicks& clicks, std::size_t batch, std::uint64_t seed)
    : training_{std::span{clicks.samples}.first(clicks.for_training())},
      held_out_{std::span{clicks.samples}.last(clicks.held_out())},
      batch_{batch},
      network_{seed, log_odds_of(training_)},
      gradient_(network_.parameters().size()),
      mean_gradient_(gradient_.size()),
      mean_square_(gradient_.size()) {
  demo::use_one_thread();
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  rank_ = static_cast<std::size_t>(rank);
  ranks_ = static_cast<std::size_t>(ranks);

  for (std::size_t t = 0; t < table_count; ++t) {
    Table& table = tables_[t];
    table.name = 'C' + std::to_string(t + 1);
    table.rows = rows_of(t, clicks);
    table.owner = static_cast<int>(t % ranks_);
    if (table.owner != rank) continue;
    table.weights = random_weights(table.rows, qcomm::Random{seed}.fork(t));
    row_squares_[t].resize(table.rows);
  }
}

std::size_t Trainer::steps_per_epoch() const { return (training_.size() + batch_ - 1) / batch_; }

std::span<const Sample> Trainer::batch_of(std::size_t step) const {
  const std::span rest = training_.subspan(step % steps_per_epoch() * batch_);
  return rest.first(std::min(batch_, rest.size()));
}

std::span<const Sample> Trainer::share_of(std::span<const Sample> batch) const {
  return batch.first(batch.size() * (rank_ + 1) / ranks_).subspan(batch.size() * rank_ / ranks_);
}

const Rows& Trainer::look_up(std::span<const Sample> batch, Exchange& exchange) {
  const std::span share = share_of(batch);
  for (std::size_t t = 0; t < table_count; ++t) {
    ids_[t].clear();
    for (const Sample& sample : share) ids_[t].push_back(sample.ids[t]);
    rows_[t].resize(share.size() * width);
  }
  exchange.forward(tables_, ids_, rows_);
  return rows_;
}

ByTable<SparseGradient> Trainer::find_gradients(std::span<const Sample> batch, Exchange& exchange) {
  network_.forward(share_of(batch), look_up(batch, exchange));
  network_.backward(share_of(batch), rows_, gradient_, row_gradients_);
  return exchange.backward(row_gradients_);
}

void Trainer::step(Exchange& exchange) {
  const ByTable<SparseGradient> gradients = find_gradients(batch_of(steps_++), exchange);
  for (std::size_t t = 0; t < table_count; ++t) update_table(t, gradients[t]);
  sum_(gradient_);
  update_network();
}

// Adam.
void Trainer::update_network() {
  constexpr float gradient_decay = 0.9F;
  constexpr float square_decay = 0.99F;
  const auto age = static_cast<float>(steps_);
  const float rate = network_rate * std::sqrt(1 - std::pow(square_decay, age)) /
                     (1 - std::pow(gradient_decay, age));
  const std::span parameters = network_.parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    mean_gradient_[i] += (1 - gradient_decay) * (gradient_[i] - mean_gradient_[i]);
    mean_square_[i] += (1 - square_decay) * (gradient_[i] * gradient_[i] - mean_square_[i]);
    parameters[i] -= rate * mean_gradient_[i] / (std::sqrt(mean_square_[i]) + 1e-5F);
  }
}

// Adagrad with one sum of squares for each row, as is usual for tables.
void Trainer::update_table(std::size_t table, SparseGradient gradient) {
  for (std::size_t i = 0; i < gradient.ids.size(); ++i) {
    const auto row = static_cast<std::size_t>(gradient.ids[i]);
    const std::span values = gradient.rows.subspan(i * width, width);
    float& squares = row_squares_[table][row];
    for (const float value : values) squares += value * value / width;
    const float rate = table_rate / (std::sqrt(squares) + 1e-5F);
    const std::span weights = std::span{tables_[table].weights}.subspan(row * width, width);
    for (std::size_t k = 0; k < width; ++k) weights[k] -= rate * values[k];
  }
}

Score Trainer::evaluate(Exchange& exchange) {
  std::vector<float> log_odds(held_out_.size());
  for (std::size_t first = 0; first < held_out_.size(); first += batch_) {
    const std::span batch = held_out_.subspan(first, std::min(batch_, held_out_.size() - first));
    const std::span share = share_of(batch);
    std::ranges::copy(network_.forward(share, look_up(batch, exchange)),
                      log_odds.begin() + (share.begin() - held_out_.begin()));
  }
  // Each rank has filled in its own shares, and left zeros for the others.
  sum_(log_odds);
  return score_of(held_out_, log_odds);
}

Traffic total_over_ranks(const Traffic& own) {
  std::array bytes{own.forward.raw_bytes, own.forward.wire_bytes, own.backward.raw_bytes,
                   own.backward.wire_bytes};
  MPI_Allreduce(MPI_IN_PLACE, bytes.data(), bytes.size(), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return {.forward = {bytes[0], bytes[1]}, .backward = {bytes[2], bytes[3]}};
}

}  // namespace dlrm
