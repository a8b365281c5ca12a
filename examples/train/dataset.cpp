#include "dataset.hpp"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <utility>

#include "idx.hpp"

namespace demo {
namespace {

Images load_images(const std::filesystem::path& directory, const std::string& part) {
  const std::string images_path = directory / (part + "-images-idx3-ubyte.gz");
  const std::string labels_path = directory / (part + "-labels-idx1-ubyte.gz");
  IdxArray images = read_idx(images_path, 3);
  IdxArray labels = read_idx(labels_path, 1);

  using std::to_string;
  if (images.extents[1] != image_side || images.extents[2] != image_side) {
    throw std::runtime_error(images_path + " has images of " + to_string(images.extents[1]) +
                             " x " + to_string(images.extents[2]) + " pixels; each side must be " +
                             to_string(image_side));
  }
  if (labels.extents[0] != images.extents[0]) {
    throw std::runtime_error(labels_path + " has " + to_string(labels.extents[0]) + " labels for " +
                             to_string(images.extents[0]) + " images");
  }
  if (const std::size_t label = std::ranges::max(labels.values); label >= classes) {
    throw std::runtime_error(labels_path + " has the label " + to_string(label) +
                             "; labels run from 0 to " + to_string(classes - 1));
  }
  return {.pixels = std::move(images.values), .labels = std::move(labels.values)};
}

std::uint8_t random_pixel(std::mt19937& random) { return static_cast<std::uint8_t>(random()); }

Images noisy_copies(const std::vector<std::uint8_t>& patterns, std::size_t count,
                    std::mt19937& random) {
  // With so little of its pattern left in an image, no classifier is always right.
  std::bernoulli_distribution shows_pattern{0.15};
  Images images;
  for (std::size_t image = 0; image < count; ++image) {
    const std::size_t label = image % classes;
    images.labels.push_back(static_cast<std::uint8_t>(label));
    for (std::size_t i = 0; i < image_pixels; ++i) {
      images.pixels.push_back(shows_pattern(random) ? patterns[label * image_pixels + i]
                                                    : random_pixel(random));
    }
  }
  return images;
}

}  // namespace

void Batch::gather(const Images& images, std::span<const std::size_t> chosen) {
  inputs.resize(chosen.size() * image_pixels);
  labels.resize(chosen.size());
  for (std::size_t row = 0; row < chosen.size(); ++row) {
    const std::uint8_t* pixels = &images.pixels[chosen[row] * image_pixels];
    float* input = &inputs[row * image_pixels];
    for (std::size_t i = 0; i < image_pixels; ++i) {
      input[i] = static_cast<float>(pixels[i]) * (2.0F / 255) - 1;
    }
    labels[row] = images.labels[chosen[row]];
  }
}

Dataset load_dataset(const std::filesystem::path& directory) {
  return {.name = directory.string(),
          .train = load_images(directory, "train"),
          .test = load_images(directory, "t10k")};
}

Dataset generate_dataset() {
  std::mt19937 random{1};
  std::vector<std::uint8_t> patterns(classes * image_pixels);
  for (std::uint8_t& pixel : patterns) pixel = random_pixel(random);
  return {.name = "generated patterns, NOT Fashion-MNIST",
          .train = noisy_copies(patterns, 8192, random),
          .test = noisy_copies(patterns, 2000, random)};
}

}  // namespace demo
