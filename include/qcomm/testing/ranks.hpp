#pragma once

#include <cstddef>
#include <exception>
#include <mutex>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/transports/thread.hpp>
#include <thread>
#include <vector>

namespace qcomm::testing {

/// Calls `body(transport)` on a thread for each rank, and returns when all have. If any throws,
/// peers that wait for it fail at once, and the earliest exception is thrown here.
template <class Body>
void run_ranks(int ranks, const Body& body, const ThreadOptions& options = {}) {
  qcomm::detail::require_kokkos();  // On the caller's thread, as Kokkos expects.
  std::vector<ThreadTransport> group = ThreadTransport::group(ranks, options);
  std::mutex mutex;
  std::exception_ptr earliest;
  const auto guarded = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock{mutex};
      if (!earliest) earliest = std::current_exception();
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(group.size());
  for (ThreadTransport& transport : group) {
    const std::size_t started = threads.size();
    guarded([&] {
      threads.emplace_back([&guarded, &body, &transport] {
        guarded([&] { body(transport); });
        transport.abandon();
      });
    });
    if (threads.size() == started) transport.abandon();
  }
  for (std::thread& thread : threads) thread.join();
  if (earliest) std::rethrow_exception(earliest);
}

}  // namespace qcomm::testing
