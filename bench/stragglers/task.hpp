#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <span>
#include <vector>

#include "dataset.hpp"
#include "dense_layer.hpp"

namespace bench {

inline constexpr int workers = 8;

/// Softmax regression on images. Batches are small, so that every gradient helps.
class Task {
 public:
  static constexpr demo::DenseLayer layer{demo::image_pixels, demo::classes, 0};
  static constexpr std::size_t images_a_step = 4;

  /// In a skewed shard, three images in four come from one eighth of the set, sorted by class.
  Task(demo::Images images, bool is_skewed);

  /// The mean over `count` of the shard's images that `random` draws, from the `first` draw on.
  void gradient(std::span<const float> model, int shard, qcomm::Random random, std::size_t first,
                std::size_t count, std::span<float> gradient);

  /// The cross-entropy on the first 4,000 images.
  double loss(std::span<const float> model);

 private:
  demo::Images images_;
  bool is_skewed_;
  std::vector<std::size_t> by_class_;
  demo::Batch sample_;
  demo::Batch batch_;
  std::vector<float> scores_;
};

}  // namespace bench
