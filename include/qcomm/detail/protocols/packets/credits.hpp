#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/wire.hpp>

namespace qcomm::detail {

/// Limits the packets in flight to one peer to what it has granted, so that nothing piles up at a
/// rank that does not listen. The peer reports the highest number that it has seen, so a lost
/// packet holds no credit.
class Credits {
 public:
  [[nodiscard]] std::uint32_t sent() const { return sent_; }
  [[nodiscard]] std::uint32_t seen() const { return seen_; }
  [[nodiscard]] std::size_t grant() const { return grant_; }

  /// How many more may go, if at most `window` are to be in flight.
  [[nodiscard]] std::size_t left(std::size_t window = SIZE_MAX) const {
    const std::size_t limit = std::min(window, grant_);
    return limit - std::min<std::size_t>(limit, sent_ - seen_);
  }

  void spend() { ++sent_; }

  /// Applies the peer's report. Returns false if it acknowledges packets that were never sent.
  bool renew(std::uint32_t seen, std::size_t grant) {
    if (ahead(seen, sent_) > 0) return false;
    if (ahead(seen, seen_) < 0) return true;  // A later report has overtaken it.
    seen_ = seen;
    grant_ = std::max<std::size_t>(grant, 1);
    return true;
  }

 private:
  std::uint32_t sent_ = 0;
  std::uint32_t seen_ = 0;
  std::size_t grant_ = 8;
};

}  // namespace qcomm::detail
