#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <vector>

using Image = std::vector<float>;  // Square, row after row.

/// A disc with a dense spot and a hollow, of densities from 0 to 1.
inline Image phantom(std::size_t size) {
  Image image(size * size);
  for (std::size_t i = 0; i < image.size(); ++i) {
    const std::size_t row = i / size;
    const double x = 2 * double(i % size) / double(size) - 1;
    const double y = 2 * double(row) / double(size) - 1;
    if (std::hypot(x, y) < 0.8) image[i] = 0.5F;
    if (std::hypot(x - 0.3, y - 0.2) < 0.2) image[i] = 1;
    if (std::hypot(x + 0.3, y / 2 + 0.1) < 0.15) image[i] = 0.1F;
  }
  return image;
}

/// The shadow that an object casts in parallel rays from one direction.
class Projection {
 public:
  Projection(const Image& object, std::size_t size, int direction, int directions)
      : size_{size},
        cosine_{std::cos(std::numbers::pi * direction / directions)},
        sine_{std::sin(std::numbers::pi * direction / directions)},
        measured_{shadow(object)},
        ray_lengths_{shadow(Image(object.size(), 1))} {}

  /// Spreads what `image` leaves unexplained back along each ray, and adds it to `correction`.
  void add_correction(const Image& image, double weight, Image& correction) const {
    std::vector<double> misfit = shadow(image);
    for (std::size_t ray = 0; ray < misfit.size(); ++ray) {
      misfit[ray] = weight * (measured_[ray] - misfit[ray]) / std::max(ray_lengths_[ray], 1.0);
    }
    each_pixel([&](std::size_t pixel, std::size_t ray, double share) {
      correction[pixel] += float((1 - share) * misfit[ray] + share * misfit[ray + 1]);
    });
  }

 private:
  /// A pixel lies between `ray` and the next one, which gets `share` of it.
  template <class Visitor>
  void each_pixel(const Visitor& visit) const {
    const double middle = double(size_) / 2;
    for (std::size_t row = 0; row < size_; ++row) {
      double place = double(size_) + (double(row) - middle) * sine_ - middle * cosine_;
      for (std::size_t column = 0; column < size_; ++column, place += cosine_) {
        const int ray = int(place);
        visit(row * size_ + column, std::size_t(ray), place - ray);
      }
    }
  }

  [[nodiscard]] std::vector<double> shadow(const Image& image) const {
    std::vector<double> rays(2 * size_ + 1);
    each_pixel([&](std::size_t pixel, std::size_t ray, double share) {
      rays[ray] += (1 - share) * image[pixel];
      rays[ray + 1] += share * image[pixel];
    });
    return rays;
  }

  std::size_t size_;
  double cosine_;
  double sine_;
  std::vector<double> measured_;
  std::vector<double> ray_lengths_;
};
