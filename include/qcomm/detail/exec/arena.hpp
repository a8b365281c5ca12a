#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <forward_list>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// Uninitialized arrays that all end together. It uses what it was lent first, and grows to 1.5
/// times what a round needed, so that rounds of about one size soon allocate nothing.
template <class Memory>
class Arena {
 public:
  static constexpr std::size_t alignment = 64;

  explicit Arena(std::span<std::byte> lent = {}) : whole_{lent}, left_{lent} {}

  template <class X>
  X* take(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): X may be a pointer.
    const std::size_t bytes = round_up(count * sizeof(X), std::size_t{alignment});
    if (padding() + bytes > left_.size()) left_ = grow(greater(bytes, taken_ / 2));
    taken_ += bytes;
    left_ = left_.subspan(padding());
    X* const array = reinterpret_cast<X*>(left_.data());
    left_ = left_.subspan(bytes);
    return array;
  }

  /// Nothing may be using the arrays.
  void reset() {
    const std::size_t needed = std::exchange(taken_, 0);
    if (!blocks_.empty() && needed + alignment > whole_.size()) {
      blocks_.clear();
      size_ = 0;
      whole_ = {};
      try {
        whole_ = grow(needed + needed / 2);
      } catch (const std::exception&) {
        blocks_.clear();  // The room to spare is a luxury: a later round takes what it needs.
      }
    }
    left_ = whole_;
  }

  /// What it has allocated.
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  [[nodiscard]] std::size_t padding() const {
    return -reinterpret_cast<std::uintptr_t>(left_.data()) % alignment;
  }

  std::span<std::byte> grow(std::size_t bytes) {
    bytes += alignment;
    std::byte* const block = blocks_.emplace_front("qcomm::arena").reserve(bytes);
    size_ += bytes;
    return {block, bytes};
  }

  std::forward_list<Scratch<Memory>> blocks_;
  std::span<std::byte> whole_;
  std::span<std::byte> left_;
  std::size_t taken_ = 0;
  std::size_t size_ = 0;
};

}  // namespace qcomm::detail
