#pragma once

#include <algorithm>
#include <cstddef>

// The limits on what a rank attaches to its proposal. The performance model follows them too.

namespace qcomm::detail {

/// Up to so many ranks, each gets every other's proposal directly.
inline constexpr int direct_ranks = 16;

/// The most bytes that one of so many ranks may attach. All attachments together stay well below
/// the size up to which MPI sends a message without asking the receiver first.
inline std::size_t attachment_room(int ranks) {
  const auto peers = static_cast<std::size_t>(std::max(ranks - 1, 1));
  return std::max<std::size_t>(((std::size_t{32} << 10) / peers + 16) / 16 * 16, 32);
}

/// Whether to attach a whole input. Every peer then gets the plain values, where the pipeline would
/// send them about once, encoded. The further bytes must take less time than an exchange.
inline bool pays_to_attach(int ranks, std::size_t attached, std::size_t encoded,
                           std::size_t bandwidth_delay_product) {
  constexpr std::size_t on_a_short_link = 4096;
  constexpr std::size_t for_a_peer = 32;
  const auto peers = static_cast<std::size_t>(ranks - 1);
  return peers * attached <=
         encoded + peers * for_a_peer + std::max(on_a_short_link, bandwidth_delay_product / 2);
}

}  // namespace qcomm::detail
