#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <qcomm/core/port.hpp>

namespace qcomm::detail {

/// Advances the started calls that can only progress on this thread. It is null while no collective
/// has such calls.
inline std::atomic<void (*)()> serve_started_calls = nullptr;

/// Like `port.receive(until)`. A peer may be waiting for one of this thread's started calls, so if
/// there can be any, it serves them and waits only briefly.
inline std::optional<Port::Packet> receive_and_serve(Port& port, double until) {
  void (*const serve)() = serve_started_calls;
  if (serve == nullptr || until <= 0) return port.receive(until);
  serve();
  return port.receive(std::min(until, port.now() + 5e-4));
}

}  // namespace qcomm::detail
