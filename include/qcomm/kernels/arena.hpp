#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <qcomm/core/detail/arithmetic.hpp>
#include <qcomm/kernels/scratch.hpp>
#include <span>

namespace qcomm::detail {

/// Uninitialized arrays that all end together. It uses what it was lent first, and grows to twice
/// what a round needed, so that rounds of about one size soon allocate nothing.
template <class Memory>
class Arena {
 public:
  static constexpr std::size_t alignment = 64;

  explicit Arena(std::span<std::byte> lent = {}) : whole_{lent}, left_{lent} {}

  template <class X>
  X* take(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): X may be a pointer.
    const std::size_t bytes = round_up(count * sizeof(X), std::size_t{alignment});
    taken_ += bytes;
    if (padding() + bytes > left_.size()) left_ = grow(greater(bytes, taken_ / 2));
    left_ = left_.subspan(padding());
    X* const array = reinterpret_cast<X*>(left_.data());
    left_ = left_.subspan(bytes);
    return array;
  }

  /// Nothing may be using the arrays.
  void reset() {
    if (!blocks_.empty() && taken_ + alignment > whole_.size()) {
      blocks_.clear();
      size_ = 0;
      whole_ = left_ = {};
      whole_ = grow(2 * taken_);
    }
    left_ = whole_;
    taken_ = 0;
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
