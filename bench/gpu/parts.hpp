#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <string>
#include <vector>

#include "support/numbers.hpp"

namespace bench {

using Space = Kokkos::DefaultExecutionSpace;

struct GpuSettings {
  std::size_t bytes;    ///< Of the input of a kernel. Each rank of a call has an eighth of it.
  double seconds;       ///< To spend sampling one figure.
  std::string only;     ///< Rows whose names do not contain it are left out.
  std::string figures;  ///< The file for `Report`.

  [[nodiscard]] bool wants(const std::string& row) const {
    return row.find(only) != std::string::npos;
  }
};

/// The codecs that `scripts/bench codecs` leaves out, from device memory to device memory.
void measure_codecs(const GpuSettings& settings);

/// The passes that come before a codec: ranges, norms, rotation and selection; and a wide merge.
void measure_passes(const GpuSettings& settings);

/// Whole sums between ranks that are threads, and share the device.
void measure_calls(const GpuSettings& settings);

/// The median time of `work`, after one run to warm up. `prepare` runs before each, untimed.
template <class Prepare, class Work>
double median_seconds(double budget, const Prepare& prepare, const Work& work) {
  const auto once = [&] {
    prepare();
    Kokkos::fence();
    return seconds_of([&] {
      work();
      Kokkos::fence();
    });
  };
  double spent = once();
  std::vector<double> samples;
  while (samples.size() < 3 || spent < budget) spent += samples.emplace_back(once());
  return median(samples);
}

template <class Work>
double median_seconds(double budget, const Work& work) {
  return median_seconds(budget, [] {}, work);
}

}  // namespace bench
