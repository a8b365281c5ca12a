#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstdint>
#include <qcomm/core/transport.hpp>
#include <qcomm/testing/detail/transport_checks.hpp>
#include <qcomm/testing/report.hpp>
#include <span>
#include <utility>

namespace qcomm::testing {

/// Checks a `HostTransport`, and the optional members that it has. Every rank must call it, and
/// gets a report of what it saw. What the transport throws in the checks is reported as a failure.
/// Only the transport's own timeout ends a wait for a lost message. See docs/extending.md.
template <class T>
[[nodiscard]] Report check_transport(T& transport) {
  static_assert(Transport<T> && HostTransport<T>,
                "check_transport takes a transport of host memory, such as qcomm::MpiTransport.");
  qcomm::detail::kit::AnyTransport any;
  any.name = transport.describe();
  any.rank = transport.rank();
  any.size = transport.size();
  any.post = [&](std::span<const Send> sends, std::span<const Receive> receives) {
    transport.post(sends, receives);
  };
  any.wait = [&] { transport.wait(); };
  if constexpr (requires { transport.wait_while(qcomm::detail::Patience{}); }) {
    any.wait_while = [&](const qcomm::detail::Patience& patience) {
      return transport.wait_while(patience);
    };
  }
  if constexpr (SummingTransport<T>) {
    any.post_sum = [&](std::span<std::uint32_t> words) { transport.post_sum(words); };
  }
  if constexpr (requires { transport.abandon(); }) any.abandon = [&] { transport.abandon(); };
  if constexpr (requires { transport.hosts(); }) any.hosts = [&] { return transport.hosts(); };
  if constexpr (requires { transport.receives_up_to(); }) {
    any.receives_up_to = transport.receives_up_to();
  }
  if constexpr (requires { transport.allows_any_thread(); }) {
    any.allows_any_thread = transport.allows_any_thread();
  }
  return qcomm::detail::kit::TransportChecks{std::move(any)}.run();
}

}  // namespace qcomm::testing
