// Gives one rank of a random call a fault. Every rank must then end with a clear error, and keep
// what docs/guarantees.md says that it keeps.
// usage: program_random_faults [DRAWS [FIRST_SEED]]

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "collectives/fixtures.hpp"
#include "programs/heap_hook.hpp"
#include "support/drawn_call.hpp"

namespace qcomm::test {
namespace {

enum class Fault { kokkos_memory, heap_memory, bad_argument, silence, departure };

/// Makes one allocation fail: on the faulty rank's thread, or on any worker's.
struct Failure {
  static inline thread_local bool is_spared = false;
  static inline std::atomic<Fault> of{};
  static inline std::atomic<int> countdown = 0;

  static bool is_due(Fault fault) {
    if (is_spared || of != fault || countdown <= 0) return false;
    return --countdown == 0;
  }

  static void after_kokkos_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label,
                                      const void* memory, std::uint64_t bytes) {
    if (!is_due(Fault::kokkos_memory)) return;
    Kokkos::HostSpace{}.deallocate(label, const_cast<void*>(memory), bytes);
    throw std::bad_alloc{};
  }
};

/// While it lives, this thread's allocations may fail.
struct Exposure {
  explicit Exposure(bool is_exposed) { Failure::is_spared = !is_exposed; }
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure() { Failure::is_spared = true; }
};

struct Plan {
  Fault fault;
  std::size_t rank;
  int variant;   ///< Which allocation fails, or which argument is bad.
  bool is_warm;  ///< Whether the earlier call is made, rather than its state loaded.
};

struct Record {
  Saved state;  ///< After the earlier call, and then after the faulty one.
  std::string error;
  bool kept_buffers = false;
  std::vector<double> result;  ///< Of the call, or if that was refused, of its repetition.
  std::string later_error;
};

/// Under `Deadline` a refused call counts as a call.
Saved without_count(const Saved& bytes) {
  detail::SavedState state = detail::SavedState::read(bytes);
  state.calls = 0;
  return state.write();
}

DrawnCall::Rank with_bad_argument(const DrawnCall& call, const Plan& plan) {
  DrawnCall::Rank bad = call.ranks[plan.rank];
  const auto change_both = [&](const auto& change) {
    change(bad.input);
    change(bad.output);
  };
  const int variant = plan.variant % 5;
  if (variant == 0 && call.size() > 1) {
    change_both([](Layout& layout) {
      layout.type = layout.type == Type::float32 ? Type::bfloat16 : Type::float32;
    });
  } else if (variant == 1 && !call.in_place) {
    bad.output.tensors = {{bad.output.count() + 1, 1}};
  } else if (variant == 2 && !bad.settings.counts.empty()) {
    bad.settings.counts.back() = -1;
  } else if (variant == 3 && call.kind == Kind::broadcast) {
    bad.settings.root = call.size();
  } else {
    bad.settings.options.shape = Shape{bad.input.count() + 1};
  }
  return bad;
}

std::vector<Record> run_without_fault(const DrawnCall& call) {
  const auto body = [&](const ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    const auto collective = make_collective(call.kind, call.stack, transport);
    DrawnBuffers buffers{call.ranks[rank], call.in_place};
    Record record;
    for (int step = 0; step < 2; ++step) {
      record.state = collective->save();
      buffers.fill(call.inputs[rank]);
      buffers.call(*collective, call.ranks[rank].settings);
    }
    record.result = buffers.output();
    return record;
  };
  return by_rank(call.size(), body);
}

std::vector<Record> run_with_fault(const DrawnCall& call, const Plan& plan,
                                   const std::vector<Record>& clean) {
  std::barrier all{call.size()};
  const auto body = [&](ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    const bool is_faulty = rank == plan.rank;
    const Settings& settings = call.ranks[rank].settings;
    const auto collective = make_collective(call.kind, call.stack, transport);
    DrawnBuffers buffers{call.ranks[rank], call.in_place};
    buffers.fill(call.inputs[rank]);
    if (plan.is_warm) buffers.call(*collective, settings);
    if (!plan.is_warm) collective->load(clean[rank].state);
    buffers.fill(call.inputs[rank]);
    const std::vector<double> before = buffers.output();

    Record record;
    Failure::is_spared = true;
    const std::function<void()> make_call = [&] {
      if (is_faulty && plan.fault == Fault::bad_argument) {
        const DrawnCall::Rank bad = with_bad_argument(call, plan);
        DrawnBuffers{bad, call.in_place}.call(*collective, bad.settings);
      } else if (!is_faulty || plan.fault < Fault::silence) {
        const Exposure exposure{is_faulty};
        buffers.call(*collective, settings);
      }
    };
    all.arrive_and_wait();
    if (is_faulty) Failure::countdown = plan.variant;
    all.arrive_and_wait();
    if (is_faulty && plan.fault == Fault::departure) transport.abandon();
    record.error = thrown_by(make_call);
    all.arrive_and_wait();  // No rank may be freed from a wait by another's exit.
    Failure::countdown = 0;
    all.arrive_and_wait();

    record.kept_buffers =
        same_bits(buffers.output(), before) && same_bits(buffers.input(), call.inputs[rank]);
    record.state = collective->save();
    if (record.error.starts_with("InvalidArgument") || record.error.starts_with("Mismatch"))
      record.later_error = thrown_by([&] { buffers.call(*collective, settings); });
    record.result = buffers.output();
    return record;
  };
  Failure::of = plan.fault;
  const std::chrono::duration<double> timeout{plan.fault == Fault::silence ? 0.002 : 20};
  return by_rank(call.size(), body, {.timeout = timeout, .message_bytes = call.message_bytes});
}

/// Returns what became of the call.
std::string judge(const DrawnCall& call, const Plan& plan, const std::vector<Record>& clean,
                  const std::vector<Record>& records) {
  const auto all_end_with = [&](const std::string& kind) {
    return std::ranges::all_of(records, [&](const Record& record) {
      return kind.empty() ? record.error.empty() : record.error.starts_with(kind);
    });
  };
  const bool is_refused = all_end_with("InvalidArgument") || all_end_with("Mismatch");
  const bool is_absent = plan.fault >= Fault::silence;
  for (std::size_t r = 0; r < records.size(); ++r) {
    const Record& own = records[r];
    const std::string but = detail::text(", but rank ", r, " ended with \"", own.error, "\"");
    if (is_absent && r == plan.rank) continue;
    if (is_absent) {
      require(own.error.starts_with("Timeout") || own.error.starts_with("TransportError"),
              "an absent rank is noticed" + but);
    }
    require(plan.fault == Fault::silence || !own.error.starts_with("Timeout"),
            "no rank waits for the timeout" + but);
    require(is_refused || plan.fault != Fault::bad_argument, "all ranks refuse the call" + but);
    require(is_refused || all_end_with("") || plan.fault != Fault::kokkos_memory || call.polls(),
            "all ranks refuse the call" + but);
    if (is_refused || is_absent) {
      require(own.kept_buffers, "the buffers are kept" + but);
      require(without_count(own.state) == without_count(clean[r].state), "the state is kept" + but);
      require(own.later_error.empty(), "the collective goes on: " + own.later_error);
    }
    if (own.error.empty() || (is_refused && !call.polls()))
      require(same_bits(own.result, clean[r].result),
              "a call that returns has its usual bits" + but);
  }
  if (is_refused) return "refused on all ranks";
  return all_end_with("") ? "not reached" : "the collective failed";
}

std::string check(const DrawnCall& call, Dice& dice) {
  Failure::is_spared = true;
  Plan plan{
      dice.pick<Fault>({Fault::kokkos_memory, Fault::kokkos_memory, Fault::heap_memory,
                        Fault::heap_memory, Fault::bad_argument, Fault::silence, Fault::departure}),
      dice.below(call.ranks.size()), 1, false};
  if (call.size() == 1 && plan.fault >= Fault::silence) plan.fault = Fault::bad_argument;
  plan.variant +=
      static_cast<int>(dice.below(plan.fault == Fault::heap_memory ? 40 : 5 + dice.below(8)));
  plan.is_warm =
      (plan.fault == Fault::bad_argument || plan.fault == Fault::departure) && dice.one_in(2);
  const std::vector<Record> clean = run_without_fault(call);
  const std::vector<std::string> names{"Kokkos's memory", "the heap", "a bad argument", "silence",
                                       "a departure"};
  const std::string& name = names[static_cast<std::size_t>(plan.fault)];
  try {
    return name + ": " + judge(call, plan, clean, run_with_fault(call, plan, clean));
  } catch (const std::exception& error) {
    throw std::runtime_error{
        detail::text(name, " (", plan.variant, ") on rank ", plan.rank, ": ", error.what())};
  }
}

}  // namespace

void before_heap_allocation() {
  if (Failure::is_due(Fault::heap_memory)) throw std::bad_alloc{};
}

}  // namespace qcomm::test

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::Tools::Experimental::set_allocate_data_callback(
      qcomm::test::Failure::after_kokkos_allocation);
  return qcomm::test::run_draws(argc, argv, 1000, qcomm::test::check);
}
