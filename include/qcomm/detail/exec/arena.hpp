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

/// Allocates uninitialized arrays that `reset` frees all at once. It uses the `lent` memory first.
/// It grows to 1.5 times what a round needed, so that rounds of similar size soon allocate nothing.
template <class Memory>
class Arena {
 public:
  static constexpr std::size_t alignment = 64;

  explicit Arena(std::span<std::byte> lent = {}) : whole_{lent}, left_{lent} {}

  /// Takes every array from `borrow(owner, bytes)`, and holds no memory itself.
  Arena(void* owner, std::byte* (*borrow)(void*, std::size_t)) : owner_{owner}, borrow_{borrow} {}

  template <class X>
  X* take(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): X may be a pointer.
    return reinterpret_cast<X*>(take_bytes(round_up(count * sizeof(X), std::size_t{alignment})));
  }

  __attribute__((noinline)) std::byte* take_bytes(std::size_t bytes) {
    if (borrow_ != nullptr) return borrow_(owner_, bytes);
    if (padding() + bytes > left_.size()) left_ = grow(greater(bytes, taken_ / 2));
    taken_ += bytes;
    left_ = left_.subspan(padding());
    std::byte* const array = left_.data();
    left_ = left_.subspan(bytes);
    return array;
  }

  void leave_room(std::size_t bytes) {
    const std::size_t before = taken_;
    std::byte* const first = take<std::byte>(bytes);
    left_ = {first, left_.data() + left_.size()};
    most_ = greater(most_, std::exchange(taken_, before));
  }

  /// Nothing may be using the arrays. Returns whether a like round will need no allocation.
  bool reset() {
    const std::size_t needed = greater(std::exchange(taken_, 0), std::exchange(most_, 0));
    if (!blocks_.empty() && needed + alignment > whole_.size()) {
      blocks_.clear();
      size_ = 0;
      whole_ = {};
      try {
        whole_ = grow(needed + needed / 2);
      } catch (const std::exception&) {
        blocks_.clear();  // Growing now is optional: a later round allocates what it needs.
      }
    }
    left_ = whole_;
    return needed <= whole_.size();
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
  void* owner_ = nullptr;
  std::byte* (*borrow_)(void*, std::size_t) = nullptr;
  std::span<std::byte> whole_;
  std::span<std::byte> left_;
  std::size_t taken_ = 0;
  std::size_t most_ = 0;  // With the room that was left.
  std::size_t size_ = 0;
};

}  // namespace qcomm::detail
