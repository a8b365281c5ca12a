#include "dense_layer.hpp"

#include <cblas.h>

#include <algorithm>
#include <cmath>

namespace demo {

void multiply(Operand a, Operand b, Extents extents, float* product) {
  const auto m = static_cast<blasint>(extents.rows);
  const auto k = static_cast<blasint>(extents.inner);
  const auto n = static_cast<blasint>(extents.columns);
  cblas_sgemm(CblasRowMajor, a.is_transposed ? CblasTrans : CblasNoTrans,
              b.is_transposed ? CblasTrans : CblasNoTrans, m, n, k, 1, a.values,
              a.is_transposed ? m : k, b.values, b.is_transposed ? k : n, 0, product, n);
}

void DenseLayer::randomize_weights(std::span<float> parameters, std::mt19937_64& random) const {
  std::normal_distribution<float> normal{0, 1 / std::sqrt(static_cast<float>(inputs))};
  for (float& weight : parameters.subspan(offset, inputs * outputs)) weight = normal(random);
}

void DenseLayer::forward(std::span<const float> parameters, std::span<const float> x,
                         std::vector<float>& y) const {
  const std::size_t rows = x.size() / inputs;
  y.resize(rows * outputs);
  multiply({x.data()}, {&parameters[offset]}, {rows, inputs, outputs}, y.data());
  const std::span bias = parameters.subspan(bias_offset(), outputs);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < outputs; ++i) y[row * outputs + i] += bias[i];
  }
}

void DenseLayer::parameter_gradient(std::span<const float> x, std::span<const float> dy,
                                    std::span<float> gradient) const {
  const std::size_t rows = x.size() / inputs;
  multiply(transposed(x.data()), {dy.data()}, {inputs, rows, outputs}, &gradient[offset]);
  const std::span bias = gradient.subspan(bias_offset(), outputs);
  std::ranges::fill(bias, 0.0F);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < outputs; ++i) bias[i] += dy[row * outputs + i];
  }
}

void DenseLayer::input_gradient(std::span<const float> parameters, std::span<const float> dy,
                                std::vector<float>& dx) const {
  const std::size_t rows = dy.size() / outputs;
  dx.resize(rows * inputs);
  multiply({dy.data()}, transposed(&parameters[offset]), {rows, outputs, inputs}, dx.data());
}

void use_one_thread() { openblas_set_num_threads(1); }

}  // namespace demo
