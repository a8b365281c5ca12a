#include "support/inputs.hpp"

#include <cmath>
#include <numbers>
#include <random>

namespace qcomm::test {

std::vector<double> gaussian_values(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 engine{seed};
  // Box and Muller's method. A uniform value of 2^-25 or more keeps the radius below 5.9.
  const auto uniform = [&] { return (static_cast<double>(engine() >> 40) + 0.5) * 0x1p-24; };
  std::vector<double> values(count);
  for (double& value : values) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = radius * std::cos(2 * std::numbers::pi * uniform());
  }
  return values;
}

}  // namespace qcomm::test
