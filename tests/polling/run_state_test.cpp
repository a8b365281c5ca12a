// Saving, loading and rescaling under SemiAsync and Gossip, and what a failure leaves.

#include <algorithm>
#include <cstdint>
#include <new>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

using Floats = std::vector<float>;
using States = std::vector<std::vector<std::byte>>;

constexpr SemiAsync in_step{.staleness = 0};
constexpr ErrorFeedback quarter{TopK{.fraction = 0.25}};

/// The total of the results of eight calls on zeros.
template <class Collective>
Floats drain(Collective& allreduce, bool is_mean) {
  Floats total(4);
  for (int call = 0; call < 8; ++call) {
    Floats x(4);
    is_mean ? allreduce.mean(x) : allreduce.sum(x);
    for (std::size_t i = 0; i < 4; ++i) total[i] += x[i];
  }
  allreduce.flush();
  return total;
}

TEST_CASE("SemiAsync resumes on any number of ranks and with other settings") {
  const bool is_mean = GENERATE(false, true);
  const int ranks = GENERATE(1, 2, 4, 8);
  CAPTURE(is_mean, ranks);
  const States states = by_simulated_rank(4, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{quarter, in_step, net};
    Floats x{4, 3, 2, 1};
    is_mean ? allreduce.mean(x) : allreduce.sum(x);
    allreduce.flush();
    return allreduce.save();
  });
  simulate(ranks, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{ErrorFeedback{TopK{.fraction = 0.5}}, SemiAsync{.quorum = ranks}, net};
    ranks == 4 ? allreduce.load(states[static_cast<std::size_t>(net.rank())])
               : allreduce.load_all(states);
    CHECK(drain(allreduce, is_mean) == (is_mean ? Floats{0, 3, 2, 1} : Floats{0, 12, 8, 4}));
  });
}

TEST_CASE("What a mean owes is delivered by mean_of, and the other way round") {
  const bool begins_with_mean = GENERATE(false, true);
  simulate(4, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{quarter, in_step, net};
    Floats total(4);
    for (int call = 0; call < 9; ++call) {
      const Floats input = call == 0 ? Floats{4, 3, 2, 1} : Floats(4);
      Floats x = input;
      (call == 0) == begins_with_mean ? allreduce.mean(x)
                                      : allreduce.mean_of(x, 4, [&](std::size_t) { x = input; });
      allreduce.flush();
      for (std::size_t i = 0; i < 4; ++i) total[i] += x[i];
    }
    CHECK(total == Floats{4, 3, 2, 1});
  });
}

TEST_CASE("SemiAsync rescales its residuals within a run and between two") {
  const bool flushes = GENERATE(false, true);
  simulate(2, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{quarter, in_step, net};
    Floats x{4096, 3072, 2048, 1024};
    allreduce.mean(x);
    if (flushes) allreduce.flush();
    allreduce.rescale(0.5);
    CHECK(drain(allreduce, true) == Floats{0, 1536, 1024, 512});
  });
}

TEMPLATE_TEST_CASE("No state is loaded during a run", "", SemiAsync, Gossip) {
  States states(2);
  simulate(2, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{quarter, TestType{}, net};
    states[static_cast<std::size_t>(net.rank())] = allreduce.save();
    Floats x(4);
    allreduce.mean(x);
    CHECK_THAT(thrown_by([&] { allreduce.load_all(states); }),
               contains("InvalidArgument: load_all: ") && contains("flush"));
    allreduce.close();
  });
}

TEST_CASE("Gossip is rescaled, and resumed on other ranks, between two runs") {
  const States states = by_simulated_rank(3, {}, [](SimulatedTransport& net) {
    Allreduce gossip{quarter, Gossip{}, net};
    Floats x(4);
    gossip.mean(x);
    CHECK_THAT(thrown_by([&] { gossip.rescale(2); }), contains("call flush(model) first"));
    gossip.flush(x);
    gossip.rescale(2);
    return gossip.save();
  });
  simulate(2, {}, [&](SimulatedTransport& net) {
    Allreduce gossip{ErrorFeedback{TopK{.fraction = 0.5}}, Gossip{Graph::ring}, net};
    gossip.load_all(states);
    Floats x(4, static_cast<float>(net.rank()));
    gossip.flush(x);
    CHECK(x == Floats(4, 0.5F));
  });
}

TEST_CASE("A SemiAsync that has failed saves what it owes, and names the failure on load") {
  const States states = by_simulated_rank(2, {}, [](SimulatedTransport& net) {
    Allreduce allreduce{quarter, in_step, net};
    Floats x{4, 3, 2, 1};
    allreduce.mean(x);
    if (net.rank() == 1) x.resize(5);
    CHECK_THAT(thrown_by([&] { allreduce.mean(x); }), contains("5 float"));
    std::vector<std::byte> state = allreduce.save();
    CHECK_THAT(thrown_by([&] { allreduce.load(state); }),
               contains("failed earlier") && contains("5 float"));
    return state;
  });
  simulate(2, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{quarter, in_step, net};
    allreduce.load_all(states);
    CHECK(drain(allreduce, true) == Floats{0, 3, 2, 1});
  });
}

TEST_CASE("A Gossip that has failed saves, and names the failure on load") {
  simulate(2, {}, [](SimulatedTransport& net) {
    Allreduce gossip{quarter, Gossip{}, net};
    const std::vector<std::byte> before = gossip.save();
    Floats x(4);
    gossip.mean(x);
    x.resize(5);
    CHECK_THAT(thrown_by([&] { gossip.mean(x); }), contains("Mismatch"));
    CHECK(gossip.save() == before);
    CHECK_THAT(thrown_by([&] { gossip.load(before); }), contains("failed earlier"));
  });
}

/// While it lives, the allocation of Kokkos's that takes a thread's `countdown` to 0 fails.
struct ScarceMemory {
  static inline thread_local int countdown = 0;

  ScarceMemory() { Kokkos::Tools::Experimental::set_allocate_data_callback(after_allocation); }
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
  ~ScarceMemory() { Kokkos::Tools::Experimental::set_allocate_data_callback(nullptr); }

  static void after_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label,
                               const void* memory, std::uint64_t bytes) {
    if (!std::string_view{label}.starts_with("qcomm") || countdown == 0) return;
    if (--countdown != 0) return;
    Kokkos::HostSpace{}.deallocate(label, const_cast<void*>(memory), bytes);
    throw std::bad_alloc{};
  }
};

TEMPLATE_TEST_CASE("Whichever allocation fails on one rank, all hear of it at once", "", SemiAsync,
                   Gossip) {
  const ScarceMemory memory;
  int failures = 0;
  bool is_reached = true;
  int allocation = 0;
  while (is_reached) {
    ++allocation;
    CAPTURE(allocation);
    const auto errors = by_simulated_rank(3, {}, [&](SimulatedTransport& net) {
      Allreduce allreduce{quarter, TestType{}, net};
      Floats x(1000);
      Floats before;
      ScarceMemory::countdown = net.rank() == 1 ? allocation : 0;
      std::string error = thrown_by([&] {
        for (int call = 0; call < 3; ++call) {
          before = x = ramp(net.rank(), 1000);
          allreduce.mean(x);
          net.sleep(0.01);
        }
        before = x;
        if constexpr (std::is_same_v<TestType, Gossip>) allreduce.flush(x);
        before = x;
        allreduce.close();
      });
      if (net.rank() == 1) is_reached = ScarceMemory::countdown == 0;
      CHECK(net.now() < 1);
      CHECK(same_bits(x, before));
      return error;
    });
    // Some allocations only prepare for later calls, and may fail unnoticed.
    if (std::ranges::count(errors, "") == 3) continue;
    ++failures;
    for (const std::string& error : errors) CHECK_THAT(error, contains("cannot allocate"));
  }
  CHECK(failures >= 5);
}

}  // namespace
}  // namespace qcomm::test
