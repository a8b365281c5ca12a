#include "training.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace demo {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<std::size_t> all_indices(const Images& images) {
  std::vector<std::size_t> indices(images.size());
  std::iota(indices.begin(), indices.end(), std::size_t{0});
  return indices;
}

std::span<const std::size_t> share_of(std::span<const std::size_t> batch, Replica replica) {
  const std::size_t begin = batch.size() * replica.rank / replica.count;
  const std::size_t end = batch.size() * (replica.rank + 1) / replica.count;
  return batch.subspan(begin, end - begin);
}

class Optimizer {
 public:
  Optimizer(const Recipe& recipe, std::size_t steps)
      : recipe_{recipe}, steps_{steps}, velocity_(Network::parameter_count) {}

  /// Replaces the gradient by the new velocity.
  void accelerate(std::span<const float> parameters, std::span<float> gradient) {
    const float momentum = recipe_.momentum;
    const float decay = recipe_.weight_decay;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      velocity_[i] = momentum * velocity_[i] + gradient[i] + decay * parameters[i];
      gradient[i] = velocity_[i];
    }
  }

  void step(std::span<float> parameters, std::span<const float> velocity) {
    const float done = static_cast<float>(steps_taken_++) / static_cast<float>(steps_);
    const float rate = recipe_.learning_rate * (1 - done);
    for (std::size_t i = 0; i < parameters.size(); ++i) parameters[i] -= rate * velocity[i];
  }

 private:
  Recipe recipe_;
  std::size_t steps_;
  std::size_t steps_taken_ = 0;
  std::vector<float> velocity_;
};

}  // namespace

void check_batches(const Images& images, const Recipe& recipe, Replica replica) {
  const std::string batch = "a batch of " + std::to_string(recipe.batch_size) + " images";
  if (replica.count > recipe.batch_size) {
    throw std::invalid_argument(batch + " is too small for " + std::to_string(replica.count) +
                                " ranks; use fewer ranks");
  }
  if (images.size() < recipe.batch_size) {
    throw std::invalid_argument(batch + " is more than the training set's " +
                                std::to_string(images.size()));
  }
}

Timing train(Network& network, const Images& images, const Recipe& recipe, Replica replica,
             const Average& average, const Progress& progress) {
  check_batches(images, recipe, replica);
  const std::size_t steps_per_epoch = images.size() / recipe.batch_size;
  // With this weight the mean over replicas is the whole batch's mean, even for unequal shares.
  const float weight = static_cast<float>(replica.count) / static_cast<float>(recipe.batch_size);

  Optimizer optimizer{recipe, recipe.epochs * steps_per_epoch};
  std::mt19937_64 random{recipe.seed};
  std::vector<std::size_t> order = all_indices(images);
  std::vector<float> gradient(Network::parameter_count);
  Batch batch;
  Timing timing;

  const auto start = Clock::now();
  for (std::size_t epoch = 1; epoch <= recipe.epochs; ++epoch) {
    std::ranges::shuffle(order, random);
    double loss = 0;
    for (std::size_t step = 0; step < steps_per_epoch; ++step) {
      const auto chosen = std::span{order}.subspan(step * recipe.batch_size, recipe.batch_size);
      batch.gather(images, share_of(chosen, replica));
      loss += network.loss_and_gradient(batch, weight, gradient);

      if (recipe.averages_velocity) optimizer.accelerate(network.parameters(), gradient);
      const auto exchange_start = Clock::now();
      average(gradient);
      timing.exchange_seconds += seconds_since(exchange_start);
      if (!recipe.averages_velocity) optimizer.accelerate(network.parameters(), gradient);

      optimizer.step(network.parameters(), gradient);
    }
    if (progress) progress(epoch, loss / static_cast<double>(steps_per_epoch));
  }
  timing.seconds = seconds_since(start);
  return timing;
}

double accuracy(Network& network, const Images& images) {
  Batch batch;
  batch.gather(images, all_indices(images));
  return static_cast<double>(network.count_correct(batch)) / static_cast<double>(images.size());
}

}  // namespace demo
