#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

// Replaces operator new, so only one file of a program may include it.

namespace qcomm::test {

/// The program defines it. It is called before each allocation, and may throw `std::bad_alloc`.
void before_heap_allocation();

}  // namespace qcomm::test

// NOLINTBEGIN(misc-definitions-in-headers): a replacement must not be inline.
// Not inlined, or g++ takes the calls of free for mismatches with new.
__attribute__((noinline)) void* operator new(std::size_t bytes) {
  qcomm::test::before_heap_allocation();
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc{};
}

__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
// NOLINTEND(misc-definitions-in-headers)
