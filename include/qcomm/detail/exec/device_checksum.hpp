#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/checksum.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>

namespace qcomm::detail {

/// Adds up the terms of `checksum`. Eight bytes past the end must be readable.
struct AddChecksumTerms {
  static constexpr const char* label = "qcomm::checksum";
  static constexpr std::size_t words_in_part = 8192;

  const std::byte* bytes;
  std::size_t size;
  std::uint64_t* total;

  [[nodiscard]] std::size_t parts() const { return size / 8 / words_in_part + 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * words_in_part;
    const auto words = static_cast<int>(lesser(size / 8 + 1 - first, std::size_t{words_in_part}));
    const std::uint64_t sum = team.sum(words, [&](int i) QCOMM_LAMBDA {
      const std::size_t index = first + static_cast<std::size_t>(i);
      const auto count = static_cast<int>(lesser<std::size_t>(size - 8 * index, 8));
      const std::uint64_t word = team.get(bytes + 8 * index, count);
      return checksum_term(count == 8 ? word : word & ((std::uint64_t{1} << 8 * count) - 1), index);
    });
    alone(team, [&]() QCOMM_LAMBDA { Kokkos::atomic_fetch_add(total, sum); });
  }
};

/// The checksum of all but the last `checksum_bytes` of `bytes`, which lie in the space's memory.
template <class Space>
std::uint64_t checksum_of_sealed(Launcher<Space>& launcher, std::span<const std::byte> bytes) {
  const std::size_t size = bytes.size() - checksum_bytes;
  const auto total = launcher.template shared<std::uint64_t>(1);
  launcher.run(AddChecksumTerms{bytes.data(), size, total.device});
  return scramble(size) + launcher.fetch(total)[0];
}

}  // namespace qcomm::detail
