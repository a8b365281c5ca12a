#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dataset.hpp"
#include "dense_layer.hpp"

namespace demo {

/// Returns `weight` times the images' summed cross-entropy, and replaces their scores by the
/// gradient of that.
double cross_entropy(std::span<float> scores, std::span<const std::uint8_t> labels, float weight);

/// A perceptron with one hidden layer of rectifiers and a softmax output. Its parameters are one
/// flat array, so that a step of training needs a single allreduce.
class Network {
 public:
  static constexpr std::size_t hidden_units = 256;
  static constexpr std::array<DenseLayer, 2> layers{
      {{.inputs = image_pixels, .outputs = hidden_units, .offset = 0},
       {.inputs = hidden_units, .outputs = classes, .offset = (image_pixels + 1) * hidden_units}}};
  static constexpr std::size_t parameter_count = layers.back().end();

  /// The same seed gives the same starting parameters.
  explicit Network(std::uint64_t seed);

  [[nodiscard]] std::span<float> parameters() { return parameters_; }

  /// Returns `weight` times the batch's summed cross-entropy, and writes the gradient of that.
  double loss_and_gradient(const Batch& batch, float weight, std::span<float> gradient);

  /// How many images of the batch the network labels correctly.
  std::size_t count_correct(const Batch& batch);

 private:
  void forward(const Batch& batch);

  std::vector<float> parameters_;
  // A row for each image of the batch. They are members only to spare an allocation a step.
  std::vector<float> hidden_;
  std::vector<float> hidden_gradient_;
  std::vector<float> scores_;
};

}  // namespace demo
