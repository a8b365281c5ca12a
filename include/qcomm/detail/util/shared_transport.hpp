#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>

namespace qcomm::detail {

class Driver;

/// What the collectives on one transport share, so that their calls take turns.
struct TransportUsers {
  std::recursive_mutex in_call;  ///< Held for the whole of a call.
  std::mutex mutex;              ///< Guards `worker`.
  std::weak_ptr<Driver> worker;  ///< Runs the started calls of all of them, in order.
  std::atomic<int> constructed = 0;
  std::atomic<int> alive = 0;
  std::atomic<std::thread::id> latest_creator{};
  /// Whether the collectives that are alive come from several threads. The order in which they were
  /// constructed may then differ between the ranks.
  std::atomic<bool> creators_differ = false;
};

/// The base of a transport whose copies are one connection.
class SharedTransport {
  friend std::shared_ptr<TransportUsers> users_of(const SharedTransport& transport) {
    return transport.users_;
  }

  std::shared_ptr<TransportUsers> users_ = std::make_shared<TransportUsers>();
};

/// Null for a transport of the user's own.
template <class T>
std::shared_ptr<TransportUsers> users_if_shared([[maybe_unused]] const T& transport) {
  if constexpr (std::is_convertible_v<const T*, const SharedTransport*>) {
    return users_of(transport);
  } else {
    return nullptr;
  }
}

}  // namespace qcomm::detail
