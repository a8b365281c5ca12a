#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "clicks.hpp"
#include "tables.hpp"

namespace dlrm {

/// The part of a DLRM that every rank holds. The bottom network turns a sample's numbers into one
/// more row. The top network predicts a click from that row and the dot products of all pairs of
/// rows.
class Network {
 public:
  /// It starts by predicting about `log_odds` for every sample.
  Network(std::uint64_t seed, float log_odds);

  [[nodiscard]] std::span<float> parameters() { return parameters_; }

  /// Returns the log-odds of a click for each sample, valid until the next call.
  std::span<const float> forward(std::span<const Sample> samples, const Rows& rows);

  /// After `forward`, writes the gradients of the samples' summed log-loss.
  void backward(std::span<const Sample> samples, const Rows& rows, std::span<float> gradient,
                Rows& row_gradients);

 private:
  /// The activations of one layer, a row for each sample, and their gradient.
  struct Signal {
    std::vector<float> value;
    std::vector<float> gradient;
  };

  void stack_rows(std::size_t sample, const Rows& rows, std::span<float> stack) const;
  void interact(std::size_t samples, const Rows& rows);
  void interact_backward(std::size_t samples, const Rows& rows, Rows& row_gradients);

  std::vector<float> parameters_;
  std::vector<float> numbers_;
  Signal bottom_hidden_;
  Signal bottom_row_;
  Signal features_;
  Signal top_hidden_;
  Signal log_odds_;
};

}  // namespace dlrm
