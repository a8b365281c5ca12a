#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

namespace qcomm::detail {

/// Adds `batches` micro-batches to the shares, each to the rank that would finish it first. To
/// exclude a rank, give it an infinite time in `seconds`.
inline void deal_by_speed(std::size_t batches, std::span<const double> seconds,
                          std::span<std::uint32_t> shares) {
  for (; batches != 0; --batches) {
    std::size_t best = 0;
    const auto finish = [&](std::size_t r) { return seconds[r] * (shares[r] + 1); };
    for (std::size_t r = 1; r < shares.size(); ++r) {
      if (finish(r) < finish(best)) best = r;
    }
    ++shares[best];
  }
}

/// Assigns each micro-batch to a rank. They are split into one contiguous block for each rank,
/// which keeps as much of its block as its share allows. The rest go to ranks with larger shares.
inline void assign_batches(std::span<const std::uint32_t> shares, std::span<int> holders) {
  const auto home_of = [&](std::size_t r) { return r * holders.size() / shares.size(); };
  const auto kept = [&](std::size_t r) {
    return std::min<std::size_t>(shares[r], home_of(r + 1) - home_of(r));
  };
  std::size_t taker = 0;
  std::size_t taken = 0;
  for (std::size_t r = 0; r < shares.size(); ++r) {
    for (std::size_t batch = home_of(r); batch < home_of(r + 1); ++batch) {
      const bool stays = batch - home_of(r) < kept(r);
      for (; !stays && kept(taker) + taken == shares[taker]; taken = 0) ++taker;
      taken += stays ? 0 : 1;
      holders[batch] = static_cast<int>(stays ? r : taker);
    }
  }
}

}  // namespace qcomm::detail
