#pragma once

#include <sys/mman.h>
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <new>
#include <qcomm/detail/util/arithmetic.hpp>

namespace qcomm::test::simulator {

/// One device's memory. Touching it faults, except while an `Access` lives.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  /// Each thread has a device of its own, as each rank would.
  static std::shared_ptr<Arena>& of_this_thread();

  /// Makes it the calling thread's device.
  void select() { of_this_thread() = shared_from_this(); }

  class Access {
   public:
    explicit Access(Arena& arena);
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();

   private:
    Arena* arena_;
  };

  explicit Arena(std::size_t capacity = std::size_t{128} << 20);  ///< That is address space only.
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// One that neither faults nor fills its blocks, so that only the pages in use take memory.
  static std::shared_ptr<Arena> unchecked(std::size_t capacity) {
    auto made = std::make_shared<Arena>(capacity);
    made->unguard();
    made->fills_ = false;
#ifdef MADV_HUGEPAGE
    madvise(made->base_, capacity, MADV_HUGEPAGE);  // Page faults would take half of a run's time.
#endif
    return made;
  }

  /// Filled with a pattern that reads as NaN, between margins that `deallocate` checks.
  void* allocate(std::size_t bytes);
  void deallocate(void* block, std::size_t bytes);

  /// Stops faulting, for good. Changing the protection is most of the simulation's time.
  void unguard() {
    protect(PROT_READ | PROT_WRITE);
    ++accesses_;
  }

  [[nodiscard]] bool holds(const void* address) const;
  [[nodiscard]] std::size_t allocations() const { return allocations_; }

 private:
  void protect(int protection) const;

  std::size_t capacity_;
  bool fills_ = true;
  std::byte* base_;
  std::size_t used_ = 0;
  std::size_t live_ = 0;
  std::size_t allocations_ = 0;
  int accesses_ = 0;
};

/// The members of a Kokkos memory space that qcomm uses.
class DeviceMemory {
 public:
  void* allocate(const char* /*label*/, std::size_t bytes) const { return arena_->allocate(bytes); }

  void deallocate(const char* /*label*/, void* block, std::size_t bytes) const {
    arena_->deallocate(block, bytes);
  }

 private:
  std::shared_ptr<Arena> arena_ = Arena::of_this_thread();
};

inline constexpr std::size_t margin = 256;
inline constexpr std::size_t page = 65536;  // A multiple of every system's.
inline constexpr std::byte poison{0xff};

[[noreturn]] inline void die(const char* why) {
  static_cast<void>(std::fprintf(stderr, "simulated device: %s\n", why));
  std::abort();
}

inline bool is_poison(const std::byte* first) {
  return std::all_of(first, first + margin, [](std::byte byte) { return byte == poison; });
}

inline std::shared_ptr<Arena>& Arena::of_this_thread() {
  thread_local auto arena = std::make_shared<Arena>();
  return arena;
}

inline Arena::Access::Access(Arena& arena) : arena_{&arena} {
  if (arena_->accesses_++ == 0) arena_->protect(PROT_READ | PROT_WRITE);
}

inline Arena::Access::~Access() {
  if (--arena_->accesses_ == 0) arena_->protect(PROT_NONE);
}

inline Arena::Arena(std::size_t capacity)
    : capacity_{capacity},
      base_{static_cast<std::byte*>(
          mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))} {
  if (base_ == MAP_FAILED) throw std::bad_alloc{};
}

inline Arena::~Arena() { munmap(base_, capacity_); }

inline void* Arena::allocate(std::size_t bytes) {
  const std::size_t room = detail::round_up(bytes, margin) + 2 * margin;
  if (room > capacity_ - used_) throw std::bad_alloc{};
  const Access access{*this};
  std::byte* const start = base_ + used_;
  if (fills_) std::fill_n(start, room, poison);
  used_ += room;
  ++live_;
  ++allocations_;
  return start + margin;
}

inline void Arena::deallocate(void* block, std::size_t bytes) {
  const Access access{*this};
  auto* const first = static_cast<std::byte*>(block);
  if (fills_) {
    if (!is_poison(first - margin) || !is_poison(first + bytes)) die("a write passed its block");
    std::fill_n(first, bytes, poison);
  } else {
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(first) % page;
    if (bytes > skipped) madvise(first + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
  }
  if (--live_ == 0) used_ = 0;
}

inline bool Arena::holds(const void* address) const {
  return !std::less<>{}(address, base_) && std::less<>{}(address, base_ + capacity_);
}

inline void Arena::protect(int protection) const {
  if (mprotect(base_, capacity_, protection) != 0) die("mprotect failed");
}

}  // namespace qcomm::test::simulator
