// Checks the six guarantees of docs/guarantees.md on random calls, against exact results.
// usage: program_random_calls [DRAWS [FIRST_SEED]]

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "programs/heap_hook.hpp"
#include "support/drawn_call.hpp"

namespace qcomm::test {
namespace {

std::atomic<std::size_t> allocations = 0;

/// What one rank has seen. It makes the call with a NaN or an Inf first, if there is one, and then
/// the drawn call twice.
struct Record {
  std::string refusal;
  bool kept_buffers = true;
  std::vector<double> poisoned;
  std::vector<double> first;
  std::vector<double> second;
  std::optional<double> bound;
  std::size_t warm_allocations = 0;
  std::size_t held_bytes = 0;  ///< After the second call, less that after the first.
  Saved state;
};

std::vector<Record> run(const DrawnCall& call, const Buffers<double>& poisoned) {
  std::barrier all{call.size()};
  const auto body = [&](const ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    const Settings& settings = call.ranks[rank].settings;
    const auto collective = make_collective(call.kind, call.stack, transport);
    DrawnBuffers buffers{call.ranks[rank], call.in_place};
    Record record;

    Settings odd = settings;
    if (rank == 1) odd.options = {.slot = 99};
    buffers.fill(call.inputs[rank]);
    const std::vector<double> before = buffers.output();
    if (call.size() > 1) record.refusal = thrown_by([&] { buffers.call(*collective, odd); });
    record.kept_buffers = same_bits(buffers.output(), before);

    if (!poisoned.empty()) {
      buffers.fill(poisoned[rank]);
      buffers.call(*collective, settings);
      record.poisoned = buffers.output();
    }
    buffers.fill(call.inputs[rank]);
    record.bound = buffers.call(*collective, settings).bound;
    record.first = buffers.output();
    record.kept_buffers &= call.in_place || same_bits(buffers.input(), call.inputs[rank]);

    buffers.fill(call.inputs[rank]);
    const std::size_t held = collective->stats().scratch_bytes;
    all.arrive_and_wait();
    const std::size_t start = allocations;
    buffers.call(*collective, settings);
    record.warm_allocations = allocations - start;
    all.arrive_and_wait();
    record.held_bytes = collective->stats().scratch_bytes - held;
    record.second = buffers.output();
    record.state = collective->save();
    return record;
  };
  const auto guarded = [&](const ThreadTransport& transport) {
    try {
      return body(transport);
    } catch (...) {
      all.arrive_and_drop();
      throw;
    }
  };
  return by_rank(call.size(), guarded, {.timeout = patience, .message_bytes = call.message_bytes});
}

/// The same call in all that must not affect its bits.
DrawnCall in_another_form(DrawnCall call) {
  call.message_bytes = call.message_bytes == 0 ? 2048 : 0;
  if (call.kind == Kind::allreduce) call.in_place = !call.in_place;
  for (auto& [input, output, settings] : call.ranks) {
    input.is_left = !input.is_left;
    output.is_left = !output.is_left;
    settings.is_started = !settings.is_started;
  }
  return call;
}

Buffers<double> with_poison(const DrawnCall& call, Dice& dice) {
  Buffers<double> values = call.inputs;
  std::vector<double>& own = values[dice.below(values.size())];
  if (own.empty()) return {};
  own[dice.below(own.size())] = dice.pick<double>({NAN, HUGE_VAL, -HUGE_VAL});
  return values;
}

std::string at(std::size_t rank, std::size_t index, long double found, long double wanted) {
  return detail::text(": value ", index, " of rank ", rank, " is ", static_cast<double>(found),
                      " for ", static_cast<double>(wanted));
}

void check_errors(const DrawnCall& call, const std::vector<Record>& records, bool is_first_call) {
  const auto expected = call.expect(call.inputs);
  for (std::size_t r = 0; r < records.size(); ++r) {
    for (std::size_t i = 0; i < expected[r].size(); ++i) {
      const double found = records[r].first[i];
      double allowed = call.tolerance(expected[r][i]);
      if (!is_first_call) allowed *= 2;
      allowed = std::min(allowed, records[r].bound.value_or(allowed));
      if (call.ranks[r].output.type == Type::bfloat16) allowed += allowed * 0x1p-7;
      if (!(std::abs(found - expected[r][i].exact) <= allowed + call.rounding(expected[r][i])))
        require(false, "the error is within its bound" + at(r, i, found, expected[r][i].exact));
    }
  }
}

void check_poison(const DrawnCall& call, const std::vector<Record>& records,
                  const Buffers<double>& poisoned) {
  const auto expected = call.expect(poisoned);
  for (std::size_t r = 0; r < records.size(); ++r) {
    for (std::size_t i = 0; i < expected[r].size(); ++i) {
      if (!std::isfinite(expected[r][i].exact) && std::isfinite(records[r].poisoned[i]))
        require(false,
                "NaN and Inf are kept" + at(r, i, records[r].poisoned[i], expected[r][i].exact));
    }
  }
}

/// A single rank that loads all states is given what they owe, which must make up for the errors.
void check_residuals(const DrawnCall& call, const std::vector<Record>& records) {
  std::vector<Saved> states;
  std::vector<double> delivered;
  std::vector<DrawnCall::Expected> expected;
  const auto by_receiver = call.expect(call.inputs);
  for (std::size_t r = 0; r < records.size(); ++r) {
    states.push_back(records[r].state);
    if (r != 0 && call.kind == Kind::allreduce) continue;
    expected.insert(expected.end(), by_receiver[r].begin(), by_receiver[r].end());
    for (std::size_t i = 0; i < by_receiver[r].size(); ++i)
      delivered.push_back(records[r].first[i] + records[r].second[i]);
  }
  DrawnCall::Rank alone = call.ranks[0];
  alone.output = alone.input;
  alone.settings.counts.clear();
  const auto collective = make_collective(call.kind, call.stack, ThreadTransport::group(1)[0]);
  collective->load_all(states);
  DrawnBuffers zeros{alone, false};
  zeros.call(*collective, alone.settings);
  const std::vector<double> owed = zeros.output();
  for (std::size_t i = 0; i < owed.size(); ++i) {
    DrawnCall::Expected grown = expected[i];
    grown.scale *= 16 * (1 + 2 * call.error);
    if (!(std::abs(delivered[i] + owed[i] - 2 * grown.exact) <= call.rounding(grown)))
      require(false, "nothing is lost" + at(0, i, delivered[i] + owed[i], 2 * grown.exact));
  }
}

std::string check(const DrawnCall& call, Dice& dice) {
  const Buffers<double> poisoned = dice.one_in(4) ? with_poison(call, dice) : Buffers<double>{};
  const std::vector<Record> records = run(call, poisoned);
  const std::vector<Record> others = run(in_another_form(call), poisoned);
  const bool are_equal = call.kind != Kind::reduce_scatter && call.kind != Kind::all_to_all;
  for (std::size_t r = 0; r < records.size(); ++r) {
    const Record& own = records[r];
    const auto is_alike = [&](const Record& other) {
      return same_bits(own.poisoned, other.poisoned) && same_bits(own.first, other.first) &&
             same_bits(own.second, other.second);
    };
    require(!are_equal || is_alike(records[0]), "all ranks have the same bits");
    require(is_alike(others[r]), "the form of a call leaves its bits as they are");
    require(call.size() == 1 || own.refusal.starts_with("Mismatch"),
            "another call is refused: " + own.refusal);
    require(own.kept_buffers, "an input, and the output of a refused call, stay as they are");
    // The queues of a reducer that polls may still grow.
    require(call.polls() || own.warm_allocations + own.held_bytes == 0,
            "a warm call allocates nothing");
  }
  if (!poisoned.empty()) check_poison(call, records, poisoned);
  // In the other collectives only some ranks see the NaN, and the rest keep their errors.
  const bool starts_afresh =
      poisoned.empty() || !call.has_feedback() || call.kind == Kind::allreduce;
  check_errors(call, records, starts_afresh);
  if (call.has_feedback() && call.reduces() && starts_afresh) check_residuals(call, records);
  return poisoned.empty() ? "passed" : "passed with a NaN or an Inf";
}

}  // namespace

void before_heap_allocation() { ++allocations; }

}  // namespace qcomm::test

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return qcomm::test::run_draws(argc, argv, 1000, qcomm::test::check);
}
