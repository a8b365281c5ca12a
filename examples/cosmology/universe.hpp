#pragma once

// A generated density of matter in a periodic cube, and two analyses of it.

#include <fftw3.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numbers>
#include <qcomm/core/random.hpp>
#include <span>
#include <vector>

/// Fourier transforms between `cells` and `modes`.
class Cube {
 public:
  explicit Cube(int length)
      : side{length},
        cells(static_cast<std::size_t>(side * side * side)),
        modes(static_cast<std::size_t>(side * side * (side / 2 + 1))),
        forward_{fftwf_plan_dft_r2c_3d(side, side, side, cells.data(), as_fftw(), FFTW_ESTIMATE),
                 fftwf_destroy_plan},
        backward_{fftwf_plan_dft_c2r_3d(side, side, side, as_fftw(), cells.data(), FFTW_ESTIMATE),
                  fftwf_destroy_plan} {
    const auto fold = [&](int k) { return std::min(k, side - k); };
    for (int i = 0; i < std::ssize(modes); ++i) {
      const int row = i / (side / 2 + 1);
      wave_numbers.push_back(std::hypot(fold(row / side), fold(row % side), i % (side / 2 + 1)));
    }
  }

  void to_modes() const { fftwf_execute(forward_.get()); }
  void to_cells() const { fftwf_execute(backward_.get()); }

  int side;
  std::vector<float> cells;
  std::vector<std::complex<float>> modes;
  std::vector<double> wave_numbers;  ///< Of each mode.

 private:
  using Plan = std::unique_ptr<fftwf_plan_s, void (*)(fftwf_plan)>;

  fftwf_complex* as_fftw() { return reinterpret_cast<fftwf_complex*>(modes.data()); }

  Plan forward_;
  Plan backward_;
};

/// A log-normal density with a mean near 1. Its logarithm has the power spectrum k^-2.5, and a
/// standard deviation that is given.
inline std::vector<float> generate_density(Cube& cube, double deviation, std::uint64_t seed) {
  const qcomm::Random random{seed};
  for (std::size_t i = 0; i < cube.cells.size(); ++i) {
    cube.cells[i] = std::sqrt(-2 * std::log(1 - random.uniform(2 * i))) *
                    std::cos(2 * std::numbers::pi_v<float> * random.uniform(2 * i + 1));
  }
  cube.to_modes();
  for (std::size_t i = 0; i < cube.modes.size(); ++i)
    cube.modes[i] *= i == 0 ? 0 : static_cast<float>(std::pow(cube.wave_numbers[i], -2.5 / 2));
  cube.to_cells();
  double squares = 0;
  for (const double x : cube.cells) squares += x * x;
  const double scale = deviation / std::sqrt(squares / static_cast<double>(cube.cells.size()));
  std::vector<float> density;
  density.reserve(cube.cells.size());
  for (const double x : cube.cells)
    density.push_back(static_cast<float>(std::exp(scale * x - deviation * deviation / 2)));
  return density;
}

/// The power in each shell of wave numbers, from 1 to half the side.
inline std::vector<double> power_spectrum(Cube& cube, std::span<const float> density) {
  std::ranges::copy(density, cube.cells.begin());
  cube.to_modes();
  std::vector<double> power(static_cast<std::size_t>(cube.side / 2));
  for (std::size_t i = 1; i < cube.modes.size(); ++i) {
    const auto shell = static_cast<std::size_t>(cube.wave_numbers[i] - 0.5);
    if (shell < power.size()) power[shell] += static_cast<double>(std::norm(cube.modes[i]));
  }
  return power;
}

/// The mass of each peak, in the order of its first cell. A peak is a group of touching cells that
/// have over 81.66 times the mean density, as in the halo finder of the simulation code Nyx.
inline std::vector<double> peak_masses(int side, std::span<const float> density) {
  constexpr float threshold = 81.66F;
  std::vector<bool> is_taken(density.size());
  std::vector<double> masses;
  std::vector<int> open;
  const auto take = [&](int cell) {
    const auto at = static_cast<std::size_t>(cell);
    if (density[at] <= threshold || is_taken[at]) return;
    is_taken[at] = true;
    open.push_back(cell);
  };
  for (int first = 0; first < std::ssize(density); ++first) {
    take(first);
    if (!open.empty()) masses.push_back(0);
    while (!open.empty()) {
      const int cell = open.back();
      open.pop_back();
      masses.back() += static_cast<double>(density[static_cast<std::size_t>(cell)]);
      for (const int stride : {1, side, side * side}) {
        const int own = cell / stride % side;
        for (const int step : {1, side - 1}) take(cell + ((own + step) % side - own) * stride);
      }
    }
  }
  return masses;
}

/// The largest relative change. A peak that appears or vanishes counts as 100%.
inline double largest_change(const std::vector<double>& exact, const std::vector<double>& found) {
  if (exact.size() != found.size()) return 1;
  double largest = 0;
  for (std::size_t i = 0; i < exact.size(); ++i)
    largest = std::max(largest, std::abs(found[i] / exact[i] - 1));
  return largest;
}
