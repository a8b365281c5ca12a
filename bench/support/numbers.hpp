#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace bench {

using Input = std::vector<float> (*)(int rank, std::size_t count);

/// The standard Gaussian input of one rank. A shorter input is a prefix of a longer one.
std::vector<float> gaussian(int rank, std::size_t count);

/// Likewise with heavy tails: Student's t with three degrees of freedom.
std::vector<float> student_t(int rank, std::size_t count);

/// The sum of the inputs of `ranks` ranks, added in double with no communication.
std::vector<double> exact_sum(int ranks, std::size_t count, Input input = gaussian);

/// The squared error of `result` over the squared norm of as many values of `exact`.
double relative_squared_error(std::span<const float> result, std::span<const double> exact);

double median(std::vector<double> samples);

/// The least sample that `percent` of them do not exceed.
double percentile(std::vector<double> samples, std::size_t percent);

/// A field of Linux's account of this process: "VmRSS:" is its resident memory, "VmHWM:" the peak.
double process_bytes(const std::string& field);

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace bench
