#include <array>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/chosen.hpp"
#include "support/files.hpp"
#include "support/named_collective.hpp"

namespace qcomm::test {
namespace {

/// Steps of a run with two slots, from `first` to before `last`. Returns the last results.
std::vector<float> train(Chosen& allreduce, std::size_t rank, int first, int last) {
  std::vector<float> results;
  for (int step = first; step < last; ++step) {
    results = ramp(static_cast<int>(rank) + 3 * step, 400);
    std::vector<float> other = ramp(step + 1, 150);
    allreduce.reduce(Operation::mean, results, {.shape = {16, 25}});
    allreduce.reduce(Operation::sum, other, {.slot = -7});
    results.insert(results.end(), other.begin(), other.end());
  }
  return results;
}

std::vector<Saved> saved_after_two_steps(const std::string& stack, int ranks,
                                         Where where = Where::host) {
  std::vector<Saved> saved(static_cast<std::size_t>(ranks));
  run_chosen(
      stack, ranks,
      [&](std::size_t rank, Chosen& allreduce) {
        train(allreduce, rank, 0, 2);
        saved[rank] = allreduce.save();
      },
      where);
  return saved;
}

/// Without saved state, from the start.
std::vector<float> after_four_steps(const std::string& stack, const std::vector<Saved>& saved = {},
                                    Where where = Where::host) {
  Buffers<float> results(2);
  run_chosen(
      stack, 2,
      [&](std::size_t rank, Chosen& allreduce) {
        if (!saved.empty()) allreduce.load(saved[rank]);
        results[rank] = train(allreduce, rank, saved.empty() ? 0 : 2, 4);
      },
      where);
  return results[0];
}

TEST_CASE("A resumed run has the bits of an unbroken one, on another backend too") {
  const std::string stack =
      GENERATE("block(4)", "ef+hadamard+block(2)", "ef+topk(0.1)", "ef+lowrank(2)");
  INFO(stack);
  const auto expected = after_four_steps(stack);
  const auto saved = saved_after_two_steps(stack, 2);
  CHECK(same_bits(after_four_steps(stack, saved), expected));
  CHECK(same_bits(after_four_steps(stack, saved, Where::device), expected));
  CHECK(saved_after_two_steps(stack, 2, Where::device) == saved);
}

TEST_CASE("A slot keeps its length, type and shape until it is reset") {
  const int ranks = GENERATE(1, 3);
  std::vector<std::vector<std::string>> errors(static_cast<std::size_t>(ranks));
  run_chosen("ef+topk", ranks, [&](std::size_t rank, Chosen& allreduce) {
    const auto call = [&](auto values, const CallOptions& options) {
      const auto before = values;
      const std::string error =
          thrown_by([&] { allreduce.reduce(Operation::sum, values, options); });
      errors[rank].push_back(error.empty() || values == before ? error : "(written)");
    };
    call(ramp(1, 1000), {});
    call(ramp(1, 600), {});
    call(ramp<double>(1, 1000), {});
    call(ramp(1, 1000), {.shape = {10, 100}});
    call(ramp(1, 600), {.slot = 1});
    allreduce.reset(0);
    call(ramp(1, 600), {});
  });
  for (const auto& own : errors) {
    CHECK((own[0] + own[4] + own[5]).empty());
    CHECK_THAT(own[1], contains("InvalidArgument") &&
                           contains("slot 0 holds the state of 1000 float") &&
                           contains("has 600 float") && contains("reset(0)"));
    CHECK_THAT(own[2], contains("has 1000 double"));
    CHECK_THAT(own[3], contains("shaped 10 x 100"));
  }
}

TEST_CASE(
    "State that is damaged, or of another stack, rank or length, is refused and changes nothing") {
  const std::string stack = "ef+lowrank(2)";
  const auto own = saved_after_two_steps(stack, 2);
  const auto of_stack = saved_after_two_steps("ef+topk(0.5)", 2);
  const auto of_ranks = saved_after_two_steps(stack, 3);
  Saved of_length;
  run_chosen(stack, 2, [&](std::size_t rank, Chosen& allreduce) {
    std::vector<float> values(77);
    allreduce.reduce(Operation::sum, values, {.slot = -7});
    if (rank == 0) of_length = allreduce.save();
  });
  std::vector<std::string> errors;
  std::size_t accepted = 0;
  Buffers<float> results(2);
  run_chosen(stack, 2, [&](std::size_t rank, Chosen& allreduce) {
    train(allreduce, rank, 0, 3);
    const auto error_of = [&](const Saved& bytes) {
      return thrown_by([&] { allreduce.load(bytes); });
    };
    Saved newer = own[0];
    newer[4] = std::byte{3};
    if (rank == 0) {
      errors = {error_of(of_stack[0]), error_of(of_ranks[0]), error_of(own[1]), error_of(of_length),
                error_of(newer)};
      for (std::size_t at = 0; at < own[0].size(); at += at < 200 ? 1 : 37) {
        Saved flipped = own[0];
        flipped[at] ^= std::byte{1} << at % 8;
        Saved cut(own[0].data(), own[0].data() + at);
        accepted += error_of(flipped).empty() || error_of(cut).empty() ? 1U : 0U;
        if (at < 13) continue;
        detail::write_checksum(cut);  // A checksum does not vouch for the sizes inside.
        accepted += error_of(cut).empty() ? 1U : 0U;
      }
    }
    results[rank] = train(allreduce, rank, 3, 4);
  });
  CHECK_THAT(errors[0], contains("TopK") && contains("rank=2"));
  CHECK_THAT(errors[1], contains("rank 0 of 3, and this is rank 0 of 2"));
  CHECK_THAT(errors[2], contains("rank 1 of 2, and this is rank 0 of 2"));
  CHECK_THAT(errors[3], contains("150 float values, but the saved one has 77"));
  CHECK_THAT(errors[4], contains("has version 3"));
  CHECK(accepted == 0);
  CHECK(same_bits(results[0], after_four_steps(stack)));
}

/// An exchange of one table between two ranks, from `first` to before `last`.
std::vector<float> look_up(const std::vector<Saved>& from, int first, int last,
                           std::vector<Saved>* to = nullptr) {
  const FrequencyAware settings{
      .loose_start = 3, .tighten_steps = 4, .counters = 16, .half_life = 3};
  return by_rank(2, [&](const ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    EmbeddingExchange exchange{{{.rows = 40, .width = 5}}, settings, settings, transport};
    if (!from.empty()) exchange.load(from[rank]);
    const std::vector<float> weights = ramp(96, 200);
    std::vector<float> rows(5 * 64);
    std::vector<float> results;
    for (int step = first; step < last; ++step) {
      std::vector<int> ids(64, step);
      std::iota(ids.begin(), ids.begin() + 40, 0);
      exchange.forward(std::array{Lookup<>{.weights = weights, .ids = ids, .output = rows}});
      const auto summed = exchange.backward(std::array{std::span{rows}})[0].rows;
      results.assign(summed.begin(), summed.end());
    }
    if (to != nullptr) (*to)[rank] = exchange.save();
    return results;
  })[0];
}

TEST_CASE("A resumed embedding exchange keeps its frequencies and its schedule") {
  std::vector<Saved> saved(2);
  look_up({}, 0, 2, &saved);
  CHECK(same_bits(look_up(saved, 2, 4), look_up({}, 0, 4)));
  CHECK_FALSE(same_bits(look_up({}, 2, 4), look_up({}, 0, 4)));
  EmbeddingExchange other{{{.rows = 41, .width = 5}}, {}, {}, ThreadTransport::group(2)[0]};
  CHECK_THROWS_WITH(other.load(saved[0]), contains("40 rows") && contains("41 rows"));
}

/// Files that every release must go on loading. With QCOMM_ADD_GOLDEN=1, missing ones are written.
std::vector<Saved> golden_state(const std::string& name, const std::vector<Saved>& fresh) {
  std::vector<Saved> stored;
  for (std::size_t rank = 0; rank < fresh.size(); ++rank) {
    const auto path = std::filesystem::path{__FILE__}.parent_path() / "golden" /
                      detail::text(name, ".", rank, ".qcst");
    if (std::getenv("QCOMM_ADD_GOLDEN") != nullptr && !exists(path)) write_file(path, fresh[rank]);
    stored.push_back(read_file(path));
  }
  return stored;
}

TEST_CASE("Stored state of version 1 resumes a run") {
  for (const auto& [name, stack] : {std::pair{"low_rank", "ef+lowrank(2)"},
                                    std::pair{"rotated", "ef+hadamard+block(2)/ring"}}) {
    const auto stored = golden_state(name, saved_after_two_steps(stack, 2));
    CHECK(same_bits(after_four_steps(stack, stored), after_four_steps(stack)));
  }
  std::vector<Saved> fresh(2);
  look_up({}, 0, 2, &fresh);
  CHECK(same_bits(look_up(golden_state("embeddings", fresh), 2, 4), look_up({}, 0, 4)));
}

TEST_CASE("Stored state of version 2 resumes a list, with its new scale") {
  const Layout list{Form::list, {{12, 20}, {3}, {9, 15}}, true};
  const auto run = [&](const std::vector<Saved>& from, std::vector<Saved>* to) {
    return by_rank(2, [&](const ThreadTransport& transport) {
      const auto rank = static_cast<std::size_t>(transport.rank());
      const auto allreduce = make_collective(Kind::allreduce, "ef+lowrank(1)", transport);
      const std::vector<double> values = ramp<double>(17 + transport.rank(), list.count());
      if (to != nullptr) {
        allreduce->result_of(list, values);
        allreduce->rescale(0.5);
        (*to)[rank] = allreduce->save();
      } else {
        allreduce->load(from[rank]);
      }
      return allreduce->result_of(list, values);
    });
  };
  std::vector<Saved> fresh(2);
  const Buffers<double> unbroken = run({}, &fresh);
  CHECK(run(golden_state("rescaled_list", fresh), nullptr) == unbroken);
}

}  // namespace
}  // namespace qcomm::test
