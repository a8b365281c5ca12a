#include "network.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "dense_layer.hpp"

namespace dlrm {
namespace {

using demo::DenseLayer;

constexpr std::size_t stacked = table_count + 1;
constexpr std::size_t feature_count = width + stacked * (stacked - 1) / 2;
constexpr std::size_t hidden_units = 64;

constexpr DenseLayer bottom_first{number_count, hidden_units, 0};
constexpr DenseLayer bottom_second{hidden_units, width, bottom_first.end()};
constexpr DenseLayer top_first{feature_count, hidden_units, bottom_second.end()};
constexpr DenseLayer top_second{hidden_units, 1, top_first.end()};

using Stack = std::array<float, stacked * width>;
using Products = std::array<float, stacked * stacked>;

void rectify(std::span<float> units) {
  for (float& unit : units) unit = std::max(unit, 0.0F);
}

void rectify_backward(std::span<const float> units, std::span<float> gradient) {
  for (std::size_t i = 0; i < units.size(); ++i) gradient[i] *= static_cast<float>(units[i] > 0);
}

}  // namespace

Network::Network(std::uint64_t seed, float log_odds) : parameters_(top_second.end()) {
  std::mt19937_64 random{seed};
  for (const DenseLayer& layer : {bottom_first, bottom_second, top_first, top_second}) {
    layer.randomize_weights(parameters_, random);
  }
  parameters_[top_second.bias_offset()] = log_odds;
}

void Network::stack_rows(std::size_t sample, const Rows& rows, std::span<float> stack) const {
  for (std::size_t table = 0; table < table_count; ++table) {
    std::copy_n(&rows[table][sample * width], width, &stack[table * width]);
  }
  std::copy_n(&bottom_row_.value[sample * width], width, &stack[table_count * width]);
}

void Network::interact(std::size_t samples, const Rows& rows) {
  features_.value.resize(samples * feature_count);
  Stack stack;
  Products products;
  auto feature = features_.value.begin();
  for (std::size_t sample = 0; sample < samples; ++sample) {
    stack_rows(sample, rows, stack);
    demo::multiply({stack.data()}, demo::transposed(stack.data()), {stacked, width, stacked},
                   products.data());
    feature = std::copy_n(&bottom_row_.value[sample * width], width, feature);
    for (std::size_t i = 1; i < stacked; ++i) {
      feature = std::copy_n(&products[i * stacked], i, feature);
    }
  }
}

void Network::interact_backward(std::size_t samples, const Rows& rows, Rows& row_gradients) {
  for (std::vector<float>& gradient : row_gradients) gradient.resize(samples * width);
  bottom_row_.gradient.resize(samples * width);
  Stack stack;
  Stack stack_gradient;
  Products pair_gradients{};
  for (std::size_t sample = 0; sample < samples; ++sample) {
    const float* const direct = &features_.gradient[sample * feature_count];
    const float* pair = direct + width;
    for (std::size_t i = 1; i < stacked; ++i) {
      for (std::size_t j = 0; j < i; ++j, ++pair) {
        pair_gradients[i * stacked + j] = pair_gradients[j * stacked + i] = *pair;
      }
    }
    stack_rows(sample, rows, stack);
    demo::multiply({pair_gradients.data()}, {stack.data()}, {stacked, stacked, width},
                   stack_gradient.data());
    for (std::size_t table = 0; table < table_count; ++table) {
      std::copy_n(&stack_gradient[table * width], width, &row_gradients[table][sample * width]);
    }
    for (std::size_t k = 0; k < width; ++k) {
      bottom_row_.gradient[sample * width + k] =
          direct[k] + stack_gradient[table_count * width + k];
    }
  }
}

std::span<const float> Network::forward(std::span<const Sample> samples, const Rows& rows) {
  numbers_.clear();
  for (const Sample& sample : samples) {
    numbers_.insert(numbers_.end(), sample.numbers.begin(), sample.numbers.end());
  }
  bottom_first.forward(parameters_, numbers_, bottom_hidden_.value);
  rectify(bottom_hidden_.value);
  bottom_second.forward(parameters_, bottom_hidden_.value, bottom_row_.value);
  rectify(bottom_row_.value);
  interact(samples.size(), rows);
  top_first.forward(parameters_, features_.value, top_hidden_.value);
  rectify(top_hidden_.value);
  top_second.forward(parameters_, top_hidden_.value, log_odds_.value);
  return log_odds_.value;
}

void Network::backward(std::span<const Sample> samples, const Rows& rows, std::span<float> gradient,
                       Rows& row_gradients) {
  log_odds_.gradient.resize(samples.size());
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const float probability = 1 / (1 + std::exp(-log_odds_.value[i]));
    log_odds_.gradient[i] = probability - static_cast<float>(samples[i].clicked);
  }
  const auto back_through = [&](const DenseLayer& layer, Signal& input, const Signal& output) {
    layer.parameter_gradient(input.value, output.gradient, gradient);
    layer.input_gradient(parameters_, output.gradient, input.gradient);
  };
  back_through(top_second, top_hidden_, log_odds_);
  rectify_backward(top_hidden_.value, top_hidden_.gradient);
  back_through(top_first, features_, top_hidden_);
  interact_backward(samples.size(), rows, row_gradients);
  rectify_backward(bottom_row_.value, bottom_row_.gradient);
  back_through(bottom_second, bottom_hidden_, bottom_row_);
  rectify_backward(bottom_hidden_.value, bottom_hidden_.gradient);
  bottom_first.parameter_gradient(numbers_, bottom_hidden_.gradient, gradient);
}

}  // namespace dlrm
