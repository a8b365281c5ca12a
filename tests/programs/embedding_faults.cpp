// An EmbeddingExchange when memory runs out, when it is saved, and in a child of fork.

#include <sys/wait.h>
#include <unistd.h>

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/fixtures.hpp"
#include "programs/verdict.hpp"
#include "support/embedding_world.hpp"

namespace qcomm::test {
namespace {

using Saved = std::vector<std::byte>;

thread_local int failing_from = 0;  // Counts down to the first allocation that fails, if above 0.
thread_local std::size_t heap_bytes = 0;
std::atomic<int> kokkos_releases = 0;

void after_kokkos_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label,
                             const void* memory, std::uint64_t bytes) {
  if (failing_from == 0 || !std::string_view{label}.starts_with("qcomm::")) return;
  if (--failing_from != 0) return;
  failing_from = 1;
  Kokkos::HostSpace{}.deallocate(label, const_cast<void*>(memory), bytes);
  throw std::bad_alloc{};
}

void on_kokkos_release(Kokkos::Tools::SpaceHandle /*space*/, const char* /*label*/,
                       const void* /*memory*/, std::uint64_t /*bytes*/) {
  ++kokkos_releases;
}

/// A small batch, and then one that needs more memory. In that one's forward or backward call, the
/// last rank's allocations fail from the one with this number on. Returns the error, if any.
std::string check_failure(const World<float>& small, const World<float>& large,
                          const World<float>& expected, bool in_backward, int number) {
  World<float> first = small;
  World<float> world = large;
  const auto errors = by_rank(3, [&](const ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    const auto exchange = host_exchange<float>(world.settings, transport);
    exchange->forward(first.batches[rank], {});
    Batch<float>& batch = world.batches[rank];
    if (in_backward) exchange->forward(batch, {});
    const auto call = [&] {
      in_backward ? exchange->backward(batch, {}) : exchange->forward(batch, {});
    };
    const Saved state = exchange->save();
    failing_from = rank == 2 ? number : 0;
    const std::string error = thrown_by(call);
    failing_from = 0;
    if (!error.empty()) {
      expect(error.starts_with("InvalidArgument: rank 2: ") &&
                 error.find("cannot allocate") != std::string::npos,
             "the call is refused for lack of memory; it threw " + error);
      expect(exchange->save() == state, "the state is kept");
      expect(in_backward || world.has_bits_of(large, rank), "the buffers are kept");
      call();
    }
    if (!in_backward) exchange->backward(batch, {});
    return error;
  });
  for (std::size_t rank = 0; rank < 3; ++rank) {
    expect(errors[rank] == errors[0], "every rank throws the same");
    expect(world.has_bits_of(expected, rank), "the run goes on as if nothing had failed");
  }
  return errors[0];
}

/// Returns all the errors.
std::string check_each_allocation(World<float> small, const World<float>& large) {
  World<float> expected = large;
  expected.on_host([&](AnyExchange<float>& exchange, Batch<float>& batch) {
    exchange.forward(small.batches[static_cast<std::size_t>(&batch - expected.batches.data())], {});
    exchange.forward(batch, {});
    exchange.backward(batch, {});
  });
  std::string errors;
  for (const bool in_backward : {false, true}) {
    for (int number = 1;; ++number) {
      const std::string error = check_failure(small, large, expected, in_backward, number);
      expect(number > 1 || !error.empty(), "the call allocates");
      if (error.empty()) break;
      errors += error;
    }
  }
  return errors;
}

void check_lack_of_memory() {
  ExchangeSettings mixed = mixed_tables();
  mixed.tables[3].owner = mixed.tables[4].owner = 2;
  check_each_allocation({mixed, {2, 2, 2}}, {mixed, {900, 300, 0}, true});
  mixed.forward.cold = mixed.backward.cold = 0;  // The longest messages.
  mixed.by_columns = true;
  check_each_allocation({mixed, {2, 2, 2}}, {mixed, {900, 300, 500}, true});

  const ExchangeSettings tall{{{.rows = 1 << 20, .width = 1, .owner = 2}}};
  const std::string errors = check_each_allocation({tall, {0, 0, 0}}, {tall, {50000, 50000, 0}});
  expect(errors.find("to receive") != std::string::npos, "an owner has lacked room for requests");
}

void check_save_and_fork() {
  constexpr std::size_t counters = std::size_t{1} << 20;
  World<float> world{{{{.rows = counters, .width = 1}}, {.counters = counters}}, {10}};
  auto exchange = host_exchange<float>(world.settings, ThreadTransport::group(1)[0]);
  both_ways(*exchange, world.batches[0]);
  heap_bytes = 0;
  const std::size_t size = exchange->save().size();
  expect(size > 8 * counters && heap_bytes < size + size / 100, "save makes one copy of the state");

  const pid_t child = fork();
  expect(child >= 0, "a child starts");
  if (child == 0) {  // A GPU's runtime must not be called here.
    kokkos_releases = 0;
    exchange.reset();
    std::_Exit(kokkos_releases == 0 ? 7 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  expect(WIFEXITED(status) && WEXITSTATUS(status) == 7, "a child leaves Kokkos's memory alone");
  both_ways(*exchange, world.batches[0]);
  expect(world.judge_backward(0).empty(), "the parent goes on");
}

}  // namespace
}  // namespace qcomm::test

// Not inlined, or g++ takes the calls of free for mismatches with new.
__attribute__((noinline)) void* operator new(std::size_t bytes) {
  qcomm::test::heap_bytes += bytes;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc{};
}

__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }

int main(int argc, char** argv) {
  using namespace qcomm::test;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::Tools::Experimental::set_allocate_data_callback(after_kokkos_allocation);
  Kokkos::Tools::Experimental::set_deallocate_data_callback(on_kokkos_release);
  check_save_and_fork();
  check_lack_of_memory();
}
