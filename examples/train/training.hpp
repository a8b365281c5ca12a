#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "dataset.hpp"
#include "network.hpp"

namespace demo {

/// Stochastic gradient descent with momentum; the learning rate falls linearly to zero.
struct Recipe {
  std::size_t epochs = 10;
  std::size_t batch_size = 256;  ///< Over all replicas, so their number does not change the steps.
  float learning_rate = 0.05F;
  float momentum = 0.9F;
  float weight_decay = 1e-4F;
  std::uint64_t seed = 1;  ///< Orders the images; the same on every replica.
  /// Each replica applies momentum to its own gradient, and the velocities are averaged. With an
  /// exact mean the steps are the same. Error feedback needs it: what it holds back arrives late,
  /// and momentum applied after that makes the steps overshoot (Zheng et al., arXiv 1905.10936).
  bool averages_velocity = false;
};

/// Which of the data-parallel copies of the network this is.
struct Replica {
  std::size_t rank = 0;
  std::size_t count = 1;
};

/// Replaces a gradient by its mean over the replicas.
using Average = std::function<void(std::span<float> gradient)>;

/// Hears, after each epoch (counted from 1), the mean loss on this replica's share of the images.
using Progress = std::function<void(std::size_t epoch, double loss)>;

struct Timing {
  double seconds = 0;
  double exchange_seconds = 0;  ///< The part spent in `average`, waiting for others included.
};

/// Throws std::invalid_argument unless there is a full batch, with an image for every replica.
void check_batches(const Images& images, const Recipe& recipe, Replica replica);

/// Trains one replica. Every replica calls it, with equal networks, images and recipes.
Timing train(Network& network, const Images& images, const Recipe& recipe, Replica replica,
             const Average& average, const Progress& progress = {});

/// The fraction of the images that the network labels correctly.
double accuracy(Network& network, const Images& images);

}  // namespace demo
