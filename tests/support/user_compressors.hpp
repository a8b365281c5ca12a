#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/core/compressor.hpp>
#include <span>
#include <string>

// Compressors as a user would write them: public concepts only, and plain loops on the host.

namespace qcomm::test {

/// Fixed rate, with no merge of its own: drops the lowest quarter of each value's bytes.
struct Truncated {
  template <class T>
  struct Bytes {
    static constexpr bool fixed_rate = true;
    static constexpr std::size_t dropped = sizeof(T) / 4;
    static constexpr std::size_t kept = sizeof(T) - dropped;

    [[nodiscard]] std::size_t unit() const { return 1; }
    [[nodiscard]] std::size_t max_bytes(std::size_t count) const { return count * kept; }

    template <class Space>
    [[nodiscard]] std::size_t encode(const Space& /*space*/, Piece /*piece*/,
                                     std::span<const T> values, std::span<std::byte> bytes) const {
      for (std::size_t i = 0; i < values.size(); ++i) {
        std::memcpy(&bytes[i * kept], &std::as_bytes(values)[i * sizeof(T) + dropped], kept);
      }
      return max_bytes(values.size());
    }

    template <class Space>
    void decode(const Space& /*space*/, Piece /*piece*/, std::span<const std::byte> bytes,
                std::span<T> values) const {
      std::fill(values.begin(), values.end(), T{0});
      const std::span<std::byte> to = std::as_writable_bytes(values);
      for (std::size_t i = 0; i < values.size(); ++i) {
        std::memcpy(&to[i * sizeof(T) + dropped], &bytes[i * kept], kept);
      }
    }
  };

  [[nodiscard]] std::string describe() const { return "Truncated"; }

  template <class T>
  [[nodiscard]] Bytes<T> codec(const Call& /*call*/) const {
    return {};
  }
};

/// Variable rate and lossless: an index and a value for all but zeros. A message may be empty.
struct Sparse {
  template <class T>
  struct Entries {
    using Index = std::uint32_t;
    static constexpr std::size_t entry_bytes = sizeof(Index) + sizeof(T);

    [[nodiscard]] std::size_t unit() const { return 5; }
    [[nodiscard]] std::size_t max_bytes(std::size_t count) const { return count * entry_bytes; }

    template <class Space>
    [[nodiscard]] std::size_t encode(const Space& /*space*/, Piece /*piece*/,
                                     std::span<const T> values, std::span<std::byte> bytes) const {
      std::size_t written = 0;
      for (Index i = 0; i < values.size(); ++i) {
        if (values[i] == 0) continue;
        std::memcpy(&bytes[written], &i, sizeof i);
        std::memcpy(&bytes[written + sizeof i], &values[i], sizeof(T));
        written += entry_bytes;
      }
      return written;
    }

    template <class Space>
    void decode(const Space& /*space*/, Piece /*piece*/, std::span<const std::byte> bytes,
                std::span<T> values) const {
      std::fill(values.begin(), values.end(), T{0});
      for (std::size_t at = 0; at < bytes.size(); at += entry_bytes) {
        Index i = 0;
        std::memcpy(&i, &bytes[at], sizeof i);
        std::memcpy(&values[i], &bytes[at + sizeof i], sizeof(T));
      }
    }
  };

  [[nodiscard]] std::string describe() const { return "Sparse"; }

  template <class T>
  [[nodiscard]] Entries<T> codec(const Call& /*call*/) const {
    return {};
  }
};

}  // namespace qcomm::test
