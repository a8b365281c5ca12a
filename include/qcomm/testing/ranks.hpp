#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <exception>
#include <mutex>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/transports/thread.hpp>
#include <thread>
#include <typeinfo>
#include <vector>

namespace qcomm::detail {

struct ThreadRank {
  /// Tells the peers that a rank's thread has ended. Their ports may go on without a rank that has
  /// finished its work, but not without one that has thrown.
  template <class Ports = PortRegistry<>>
  static void end(const ThreadTransport& transport, bool has_succeeded) {
    transport.member_->matcher->leave(transport.rank());
    if (!has_succeeded) static_cast<Ports&>(*transport.ports_).fail(transport.rank(), true);
  }
};

}  // namespace qcomm::detail

namespace qcomm::testing {

/// Calls `body(transport)` with a `ThreadTransport` on a thread for each rank, and returns when all
/// have. If any throws, peers that wait for it fail at once, and the earliest exception is thrown
/// here. A plain `TransportError` gives way to any other, since it may only report that other's
/// effect. It also throws what `ThreadTransport::group` throws.
template <class Body>
void run_ranks(int ranks, const Body& body, const ThreadOptions& options = {}) {
  qcomm::detail::require_kokkos();  // On the caller's thread, as Kokkos expects.
  std::vector<ThreadTransport> group = ThreadTransport::group(ranks, options);
  std::mutex mutex;
  std::exception_ptr earliest;
  bool may_be_effect = true;
  const auto keep = [&](bool is_plain) {
    const std::scoped_lock lock{mutex};
    if (earliest && (is_plain || !may_be_effect)) return;
    earliest = std::current_exception();
    may_be_effect = is_plain;
  };
  const auto guarded = [&](const auto& work) {
    try {
      work();
      return true;
    } catch (const TransportError& error) {
      keep(typeid(error) == typeid(TransportError));
    } catch (...) {
      keep(false);
    }
    return false;
  };
  std::vector<std::thread> threads;
  threads.reserve(group.size());
  for (ThreadTransport& transport : group) {
    const std::size_t started = threads.size();
    guarded([&] {
      threads.emplace_back([&guarded, &body, &transport] {
        qcomm::detail::ThreadRank::end(transport, guarded([&] { body(transport); }));
      });
    });
    if (threads.size() == started) transport.abandon();
  }
  for (std::thread& thread : threads) thread.join();
  if (earliest) std::rethrow_exception(earliest);
}

}  // namespace qcomm::testing
