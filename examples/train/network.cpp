#include "network.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace demo {
namespace {

constexpr DenseLayer first = Network::layers[0];
constexpr DenseLayer second = Network::layers[1];
static_assert(second.offset == first.end());

/// Returns one image's cross-entropy, and replaces its scores by `weight` times their gradient.
float one_cross_entropy(std::span<float> scores, std::size_t label, float weight) {
  const float best = std::ranges::max(scores);
  const float shortfall = best - scores[label];
  float total = 0;
  for (float& score : scores) {
    score = std::exp(score - best);
    total += score;
  }
  for (float& score : scores) score *= weight / total;
  scores[label] -= weight;
  return shortfall + std::log(total);
}

std::span<float> scores_of(std::span<float> scores, std::size_t image) {
  return scores.subspan(image * classes, classes);
}

}  // namespace

double cross_entropy(std::span<float> scores, std::span<const std::uint8_t> labels, float weight) {
  double loss = 0;
  for (std::size_t image = 0; image < labels.size(); ++image) {
    loss += one_cross_entropy(scores_of(scores, image), labels[image], weight);
  }
  return weight * loss;
}

Network::Network(std::uint64_t seed) : parameters_(parameter_count) {
  std::mt19937_64 random{seed};
  first.randomize_weights(parameters_, random);
  second.randomize_weights(parameters_, random);
}

void Network::forward(const Batch& batch) {
  first.forward(parameters_, batch.inputs, hidden_);
  for (float& unit : hidden_) unit = std::max(unit, 0.0F);
  second.forward(parameters_, hidden_, scores_);
}

double Network::loss_and_gradient(const Batch& batch, float weight, std::span<float> gradient) {
  forward(batch);
  const double loss = cross_entropy(scores_, batch.labels, weight);

  second.parameter_gradient(hidden_, scores_, gradient);
  second.input_gradient(parameters_, scores_, hidden_gradient_);
  for (std::size_t i = 0; i < hidden_.size(); ++i) {
    hidden_gradient_[i] *= static_cast<float>(hidden_[i] > 0);
  }
  first.parameter_gradient(batch.inputs, hidden_gradient_, gradient);
  return loss;
}

std::size_t Network::count_correct(const Batch& batch) {
  forward(batch);
  std::size_t correct = 0;
  for (std::size_t image = 0; image < batch.labels.size(); ++image) {
    const std::span scores = scores_of(scores_, image);
    if (std::ranges::max_element(scores) - scores.begin() == batch.labels[image]) ++correct;
  }
  return correct;
}

}  // namespace demo
