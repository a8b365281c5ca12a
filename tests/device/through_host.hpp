#pragma once

#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::test {

/// Runs a host-only compressor on device memory, by copying. That takes the collective's paths for
/// codecs without a merge, and for a variable rate, onto the device.
template <class C>
struct ThroughHost {
  template <class T, class Inner>
  struct Copying {
    static constexpr bool fixed_rate = FixedRateCodec<Inner>;

    Inner inner;

    [[nodiscard]] std::size_t unit() const { return inner.unit(); }
    [[nodiscard]] std::size_t max_bytes(std::size_t count) const { return inner.max_bytes(count); }

    template <class Space>
    [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                     std::span<std::byte> bytes) const {
      std::vector<T> input(values.size());
      std::vector<std::byte> output(bytes.size());
      copy(space, input.data(), values.data(), values.size_bytes());
      const std::size_t size = inner.encode(space, piece, input, output);
      copy(space, bytes.data(), output.data(), size);
      return size;
    }

    template <class Space>
    void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
                std::span<T> values) const {
      std::vector<std::byte> input(bytes.size());
      std::vector<T> output(values.size());
      copy(space, input.data(), bytes.data(), bytes.size());
      inner.decode(space, piece, input, output);
      copy(space, values.data(), output.data(), values.size_bytes());
    }

    template <class Space>
    static void copy(const Space& space, void* to, const void* from, std::size_t bytes) {
      detail::Backend<Space>::copy(space, to, from, bytes);
      detail::Backend<Space>::fence(space);
    }
  };

  static constexpr bool runs_on_device = true;

  C compressor;

  [[nodiscard]] std::string describe() const { return compressor.describe(); }

  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    const auto inner = compressor.template codec<T>(call);
    return Copying<T, std::remove_const_t<decltype(inner)>>{inner};
  }
};

}  // namespace qcomm::test
