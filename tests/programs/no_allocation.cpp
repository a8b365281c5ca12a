// A warm call allocates nothing, neither through operator new nor through Kokkos.

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <span>
#include <string>
#include <vector>

#include "programs/verdict.hpp"
#include "support/any_reducer.hpp"

namespace {

using qcomm::test::AnyReducer;
using qcomm::test::expect;

thread_local std::size_t heap_allocations = 0;
thread_local std::size_t kokkos_allocations = 0;

void count_kokkos_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* /*label*/,
                             const void* /*pointer*/, std::uint64_t /*bytes*/) {
  ++kokkos_allocations;
}

std::size_t count_heap() { return heap_allocations; }
std::size_t count_kokkos() { return kokkos_allocations; }

template <class Compressor>
void check(const Compressor& compressor, const AnyReducer& reducer, std::size_t (*allocations)()) {
  qcomm::testing::run_ranks(3, [&](const qcomm::ThreadTransport& transport) {
    qcomm::Allreduce allreduce{compressor, reducer, transport};
    std::vector<float> memory(300000, 1);
    const auto calls = [&](std::size_t longest) {
      const std::size_t before = allocations();
      for (const std::size_t count : {longest, longest / 100, std::size_t{0}}) {
        const std::span values{memory.data(), count};
        allreduce.sum(values);
        allreduce.mean(values, {.shape = qcomm::Shape{count, 1}, .slot = 1});
      }
      allreduce.flush();
      return allocations() - before;
    };
    expect(calls(memory.size()) > 0, "the counter sees the warm-up's allocations");
    const std::size_t warm = calls(memory.size()) + calls(memory.size() - 999) + calls(100000);
    expect(warm == 0,
           allreduce.describe() + " allocates nothing; it did " + std::to_string(warm) + " times");
  });
}

void check_stacks(std::size_t (*allocations)()) {
  for (const auto& reducer :
       {AnyReducer{qcomm::ScatterReduce{}}, AnyReducer{qcomm::Ring{}}, AnyReducer{qcomm::Tree{}}}) {
    check(qcomm::BlockQuantizer{}, reducer, allocations);
    check(qcomm::GlobalQsgd{.norm = qcomm::Norm::l2}, reducer, allocations);
  }
}

}  // namespace

// Not inlined, or g++ takes the calls of free for mismatches with new.
__attribute__((noinline)) void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc{};
}

__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  check_stacks(count_heap);
  // In a pass of its own, since Kokkos builds strings for a tool once one listens.
  Kokkos::Tools::Experimental::set_allocate_data_callback(count_kokkos_allocation);
  check_stacks(count_kokkos);
}
