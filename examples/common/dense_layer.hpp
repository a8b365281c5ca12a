#pragma once

#include <cstddef>
#include <random>
#include <span>
#include <vector>

namespace demo {

/// A row-major matrix, or its transpose.
struct Operand {
  const float* values;
  bool is_transposed = false;
};

inline Operand transposed(const float* values) { return {values, true}; }

struct Extents {
  std::size_t rows;
  std::size_t inner;
  std::size_t columns;
};

void multiply(Operand a, Operand b, Extents extents, float* product);

/// The map y = x W + b, where x and y have a row for each sample. W (row-major) and then b lie at
/// `offset` in a network's flat array of parameters, and likewise in its gradient.
struct DenseLayer {
  std::size_t inputs;
  std::size_t outputs;
  std::size_t offset;

  [[nodiscard]] constexpr std::size_t bias_offset() const { return offset + inputs * outputs; }
  [[nodiscard]] constexpr std::size_t end() const { return bias_offset() + outputs; }

  void randomize_weights(std::span<float> parameters, std::mt19937_64& random) const;

  void forward(std::span<const float> parameters, std::span<const float> x,
               std::vector<float>& y) const;

  /// From the gradient `dy` of the outputs, writes this layer's part of `gradient`.
  void parameter_gradient(std::span<const float> x, std::span<const float> dy,
                          std::span<float> gradient) const;

  /// From the gradient `dy` of the outputs, writes the gradient `dx` of the inputs.
  void input_gradient(std::span<const float> parameters, std::span<const float> dy,
                      std::vector<float>& dx) const;
};

/// Keeps the matrix products on the calling thread, which leaves the other cores to other ranks.
void use_one_thread();

}  // namespace demo
