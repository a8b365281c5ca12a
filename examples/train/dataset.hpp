#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace demo {

inline constexpr std::size_t image_side = 28;
inline constexpr std::size_t image_pixels = image_side * image_side;
inline constexpr std::size_t classes = 10;

/// Where Debian's dataset-fashion-mnist puts its files.
inline constexpr const char* installed_fashion_mnist = "/usr/share/datasets/fashion-mnist";

/// Labelled grey images, one after another.
struct Images {
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;

  [[nodiscard]] std::size_t size() const { return labels.size(); }
};

struct Dataset {
  std::string name;
  Images train;
  Images test;
};

/// Some images as a network takes them: a row of inputs for each label.
struct Batch {
  std::vector<float> inputs;
  std::vector<std::uint8_t> labels;

  /// Replaces the contents with the chosen images.
  void gather(const Images& images, std::span<const std::size_t> chosen);
};

/// Reads the four gzipped IDX files of Fashion-MNIST, or of a set laid out like it. Throws
/// std::runtime_error, naming the file, if one is missing or damaged.
Dataset load_dataset(const std::filesystem::path& directory);

/// A small stand-in that needs no files: noisy copies of ten random patterns, the same every time.
Dataset generate_dataset();

}  // namespace demo
