#pragma once

#include <memory>
#include <mutex>
#include <new>

namespace qcomm::detail {

/// Keeps `object` until the process ends, because destroying it is no longer safe.
template <class T>
void retire(std::unique_ptr<T> object) noexcept {
  struct Node {
    T* object;
    Node* next;
  };
  static std::mutex mutex;
  static Node* volatile retired = nullptr;  // Stays reachable, so that leak checkers are quiet.
  const std::scoped_lock lock{mutex};
  T* kept = object.release();
  if (Node* node = new (std::nothrow) Node{kept, retired}) retired = node;
}

}  // namespace qcomm::detail
