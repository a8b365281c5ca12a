#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// The packets of a `Deadline`. Each begins with a `PacketHead`, and can be read without the others.

namespace qcomm::detail {

/// Contributions go up to an owner, and its result comes down.
enum Leg : std::uint8_t { up, down };

enum class PacketKind : std::uint8_t {
  up,       ///< The mask of the ranks in a chunk, and its bytes.
  down,     ///< Likewise.
  status,   ///< A `PeerStatus`, and the `Gap`s to send again.
  marker,   ///< The sender has reached a flush.
  dispute,  ///< A description of the sender's call, which differs from another rank's.
  fault,    ///< The text of an error in the sender's arguments.
  timeout,  ///< The text of a `Timeout`, which has made the sender fail for good.
  failure,  ///< The text of any other error that has made the sender fail for good.
};

struct PacketHead {
  PacketKind kind{};
  std::uint8_t wants_status = 0;
  /// The largest learned limit that the sender knows, as `PhaseTimes` codes it.
  std::uint16_t limit = 0;
  std::uint32_t round = 0;
  std::uint32_t fingerprint = 0;  ///< Of the round's call.
  std::uint32_t sent = 0;         ///< The chunks sent to this peer so far, this one included.
  std::uint32_t chunk = 0;
};

struct PeerStatus {
  std::uint32_t seen = 0;      ///< The highest `sent` that it has dealt with.
  std::uint32_t received = 0;  ///< How many chunks have really arrived.
  std::uint16_t grant = 0;     ///< How many may be in flight.
  std::uint8_t closed = 0;     ///< A bit for each `Leg` on which it takes no more.
  std::uint8_t ended = 0;      ///< A bit for each on which it has sent everything.
};

struct Gap {
  std::uint32_t leg = 0;
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// How far counter `a` is ahead of `b`, although both wrap.
inline std::int32_t ahead(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::int32_t>(a - b);
}

template <class Record>
std::span<const std::byte> bytes_of(const Record& record) {
  return std::as_bytes(std::span{&record, 1});
}

/// Takes a record off the front, if there is a whole one.
template <class Record>
bool take(std::span<const std::byte>& bytes, Record& record) {
  if (bytes.size() < sizeof record) return false;
  std::memcpy(static_cast<void*>(&record), bytes.data(), sizeof record);
  bytes = bytes.subspan(sizeof record);
  return true;
}

}  // namespace qcomm::detail
