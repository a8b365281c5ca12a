#pragma once

#include <chrono>
#include <cstddef>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/process.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string_view>

namespace qcomm::detail {

using Seconds = std::chrono::duration<double>;

/// Long, because ranks of a real program can be minutes apart, as when one writes a checkpoint.
inline constexpr Seconds default_timeout = std::chrono::minutes{10};

inline constexpr std::size_t least_packet_bytes = 576;

/// For a port that loses nothing. It stays below the size at which MPI over TCP waits for a reply.
inline constexpr std::size_t sure_packet_bytes = std::size_t{32} << 10;

/// Up to this round trip in seconds, the least window holds all that a processor can encode in it.
inline constexpr double short_round_trip = 100e-6;

inline void check_timeout(std::string_view transport, Seconds timeout) {
  if (!(timeout.count() > 0)) {
    throw InvalidArgument(text(transport, ": timeout is ", timeout.count(), " s; use more than 0"));
  }
}

inline void check_peer(std::string_view transport, int peer, int size) {
  if (peer < 0 || peer >= size) {
    throw InvalidArgument(text(transport, ": peer is ", peer, "; use 0 to ", size - 1));
  }
}

inline Timeout timed_out(int rank, Seconds timeout, std::string_view awaited) {
  return Timeout{text("rank ", rank, " waited ", timeout.count(), " s for ", awaited,
                      "; check that every rank makes the call, or raise the transport's timeout")};
}

inline TransportError peer_has_left(int rank, int peer) {
  return TransportError{
      text("rank ", rank, " waited for rank ", peer, ", which has failed or ended")};
}

/// For a port, which does not know whom its rank is waiting for.
inline TransportError peer_has_failed(int rank, int peer) {
  return TransportError{text("rank ", rank, " cannot go on, because rank ", peer, " has failed")};
}

inline void check_process(std::string_view transport, const Process& process) {
  if (!process.is_current()) {
    throw TransportError(text(transport, " was used in a child of fork; use it in the parent"));
  }
}

}  // namespace qcomm::detail
