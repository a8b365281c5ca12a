#pragma once

#include <mutex>
#include <new>

namespace qcomm::detail {

/// Keeps `object` until the process ends, because destroying it is no longer safe.
__attribute__((cold)) inline void retire(const void* object) noexcept {
  struct Node {
    const void* object;
    Node* next;
  };
  static std::mutex mutex;
  static Node* volatile retired = nullptr;  // Stays reachable, so that leak checkers are quiet.
  const std::scoped_lock lock{mutex};
  if (Node* node = new (std::nothrow) Node{object, retired}) retired = node;
}

}  // namespace qcomm::detail
