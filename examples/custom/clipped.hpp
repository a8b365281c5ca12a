#pragma once

#include <Kokkos_Core.hpp>
#include <array>
#include <charconv>
#include <cstddef>
#include <limits>
#include <qcomm/core/compressor.hpp>
#include <span>
#include <string>

namespace custom {

/// Adds what it cuts off to `errors`, unless that is null. NaN and Inf must get through.
template <class Space, class T>
void clip(const Space& space, std::span<T> values, T* errors, T limit) {
  T* const x = values.data();
  const T largest = std::numeric_limits<T>::max();
  Kokkos::parallel_for(
      "custom::clip", Kokkos::RangePolicy<Space, std::size_t>{space, 0, values.size()},
      KOKKOS_LAMBDA(std::size_t i) {
        const T magnitude = x[i] < 0 ? -x[i] : x[i];
        if (!(magnitude > limit) || magnitude > largest) return;
        const T kept = x[i] < 0 ? -limit : limit;
        if (errors != nullptr) errors[i] += x[i] - kept;
        x[i] = kept;
      });
}

/// An adaptor: holds each value within `limit`, and then hands the buffer to `compressor`.
template <class C>
struct Clipped {
  static constexpr bool staged = true;
  static constexpr bool runs_on_device = qcomm::DeviceCompressor<C>;

  C compressor{};
  double limit = 3;

  [[nodiscard]] std::string describe() const {
    // Ranks compare this text, and std::to_string would give all limits below 5e-7 the same one.
    std::array<char, 32> digits{};
    char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), limit).ptr;
    return "Clipped(" + compressor.describe() + ", limit=" + std::string(digits.data(), end) + ")";
  }

  template <class Stage>
  void run(Stage& stage) const {
    using T = typename Stage::Value;
    for (std::size_t p = 0; p < stage.inputs().size(); ++p) {
      T* const errors = stage.errors().empty() ? nullptr : stage.errors()[p].data();
      clip(stage.space(), stage.inputs()[p], errors, static_cast<T>(limit));
    }
    stage.run(compressor);
  }
};

}  // namespace custom
