#include "support/numbers.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <random>
#include <stdexcept>

namespace bench {
namespace {

template <class Distribution>
std::vector<float> draw(Distribution distribution, int rank, std::size_t count) {
  std::mt19937_64 engine(static_cast<std::uint64_t>(rank) + 1);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(engine);
  return values;
}

}  // namespace

std::vector<float> gaussian(int rank, std::size_t count) {
  return draw(std::normal_distribution<float>{}, rank, count);
}

std::vector<float> student_t(int rank, std::size_t count) {
  return draw(std::student_t_distribution<float>{3}, rank, count);
}

std::vector<double> exact_sum(int ranks, std::size_t count, Input input) {
  std::vector<double> sum(count);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<float> values = input(rank, count);
    for (std::size_t i = 0; i < count; ++i) sum[i] += values[i];
  }
  return sum;
}

double relative_squared_error(std::span<const float> result, std::span<const double> exact) {
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < result.size(); ++i) {
    const double difference = result[i] - exact[i];
    error += difference * difference;
    norm += exact[i] * exact[i];
  }
  return error / norm;
}

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return (samples.at((samples.size() - 1) / 2) + samples.at(samples.size() / 2)) / 2;
}

double percentile(std::vector<double> samples, std::size_t percent) {
  std::sort(samples.begin(), samples.end());
  return samples.at((samples.size() * percent + 99) / 100 - 1);
}

double process_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == field && status >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("/proc/self/status has no field " + field);
}

}  // namespace bench
