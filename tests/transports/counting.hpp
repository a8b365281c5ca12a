#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/core/transport.hpp>
#include <span>
#include <string>

namespace qcomm::test {

struct Traffic {
  std::size_t batches = 0;
  std::size_t sent_bytes = 0;
  std::size_t largest_message = 0;
};

/// Passes everything on to another transport, and keeps an account of it.
template <class Inner>
struct CountingTransport {
  Inner inner;
  Traffic* traffic;

  [[nodiscard]] int rank() const { return inner.rank(); }
  [[nodiscard]] int size() const { return inner.size(); }
  [[nodiscard]] std::string describe() const { return inner.describe(); }

  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    return inner.message_bytes(on_device);
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    ++traffic->batches;
    for (const Send& send : sends) {
      traffic->sent_bytes += send.bytes.size();
      traffic->largest_message = std::max(traffic->largest_message, send.bytes.size());
    }
    inner.post(sends, receives);
  }

  void wait() { inner.wait(); }
  void abandon() { inner.abandon(); }
};

}  // namespace qcomm::test
