// What error feedback owes is delivered after the scale, the settings, the number of ranks or the
// release has changed.

#include <cmath>
#include <cstring>
#include <filesystem>
#include <qcomm/any_compressor.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/named_collective.hpp"

namespace qcomm::test {
namespace {

using Doubles = std::vector<double>;

const Layout four{.tensors = {{4}}};

/// Adds the results of so many calls on zeros to `total`, each divided by `scale`.
Doubles drained(NamedCollective& collective, const Layout& layout, const Settings& settings,
                int calls, Doubles total = {}, double scale = 1) {
  total.resize(layout.count());
  for (int call = 0; call < calls; ++call) {
    const Doubles result = collective.result_of(layout, Doubles(total.size()), settings);
    for (std::size_t i = 0; i < total.size(); ++i) total[i] += result[i] / scale;
  }
  return total;
}

void check_close(const Doubles& found, const Doubles& wanted, double margin = 1e-4) {
  REQUIRE(found.size() == wanted.size());
  for (std::size_t i = 0; i < found.size(); ++i)
    REQUIRE_THAT(found[i], WithinAbs(wanted[i], margin));
}

/// The states after one call on {4, 3, 2, 1}.
std::vector<Saved> saved_by(int ranks, const std::string& stack, Operation operation,
                            Kind kind = Kind::allreduce) {
  return by_rank(ranks, [&](const ThreadTransport& transport) {
    const auto collective = make_collective(kind, stack, transport);
    collective->result_of(four, {4, 3, 2, 1}, {operation});
    return collective->save();
  });
}

TEST_CASE("After rescale, what is owed is delivered in the new scale") {
  const std::string stack = GENERATE("ef+topk(0.25)", "ef+hadamard+block(4)/deadline");
  const bool resumes = GENERATE(false, true);
  const auto totals = by_rank(2, [&](const ThreadTransport& transport) {
    auto allreduce = make_collective(Kind::allreduce, stack, transport);
    Doubles total = allreduce->result_of(four, {4096, 3072, 2048, 1024}, {Operation::mean});
    for (double& value : total) value /= 1024;
    allreduce->rescale(0.25);
    if (resumes) {
      const Saved saved = allreduce->save();
      allreduce = make_collective(Kind::allreduce, stack, transport);
      allreduce->load(saved);
    }
    allreduce->rescale(2);
    return drained(*allreduce, four, {Operation::mean}, 8, total, 512);
  });
  for (const Doubles& total : totals) check_close(total, {4, 3, 2, 1});
}

TEST_CASE("A step that is not finite in one rank's part leaves every rank's residual as it was") {
  const Kind kind = GENERATE(Kind::reduce_scatter, Kind::all_to_all);
  const std::string stack = GENERATE("ef+topk(0.34)", "ef+hadamard+block(4)");
  const std::size_t place = GENERATE(0U, 5U);
  const auto results = [&](bool has_skipped_step) {
    return by_rank(3, [&](const ThreadTransport& transport) {
      const auto collective = make_collective(kind, stack, transport);
      Doubles total(kind == Kind::all_to_all ? 6 : 2);
      const auto step = [&](const Doubles& values) {
        Argument input{{.tensors = {{6}}}, values};
        Argument output{{.tensors = {{total.size()}}}, total};
        collective->call({}, input, output);
        return output.values();
      };
      step({1, 2, 3, 4, 5, 6});
      Doubles skipped(6, 1000);
      if (transport.rank() == 0) skipped[place] = HUGE_VAL;
      if (has_skipped_step) step(skipped);
      for (int call = 0; call < 30; ++call)
        std::ranges::transform(total, step(Doubles(6)), total.begin(), std::plus{});
      return total;
    });
  };
  const auto wanted = results(false);
  const auto found = results(true);
  for (std::size_t rank = 0; rank < 3; ++rank) check_close(found[rank], wanted[rank]);
}

TEST_CASE("A scale beyond the element type's range leaves a residual of zero at zero") {
  const auto sums = by_rank(2, [](const ThreadTransport& transport) {
    Allreduce allreduce{ErrorFeedback{TopK{.fraction = 1}}, ScatterReduce{}, transport};
    std::vector<float> values{1, 2};
    allreduce.sum(values);
    allreduce.rescale(1e60);
    allreduce.sum(values);
    return values;
  });
  CHECK(sums[0] == std::vector<float>{4, 8});
}

TEST_CASE("rescale refuses a factor that is no scale") {
  const auto allreduce = make_collective(Kind::allreduce, "ef+topk", ThreadTransport::group(1)[0]);
  const double factor = GENERATE(0.0, -1.0, HUGE_VAL, std::nan(""));
  CHECK_THROWS_WITH(allreduce->rescale(factor), contains("finite number above 0"));
}

TEST_CASE("load_all resumes on any number of ranks") {
  const int before = GENERATE(2, 3);
  const int after = GENERATE(1, 2, 3, 5);
  const Operation operation = GENERATE(Operation::sum, Operation::mean);
  CAPTURE(before, after, operation);
  std::vector<Saved> states = saved_by(before, "ef+topk(0.25)", operation);
  std::swap(states.front(), states.back());
  const auto totals = by_rank(after, [&](const ThreadTransport& transport) {
    const auto allreduce = make_collective(Kind::allreduce, "ef+topk(0.25)", transport);
    allreduce->load_all(states);
    return drained(*allreduce, four, {operation}, 4);
  });
  const double times = operation == Operation::sum ? before : 1;
  for (const Doubles& total : totals) check_close(total, {0, 3 * times, 2 * times, times});
}

TEST_CASE("load_all refuses states that are not those of one whole run") {
  const std::string stack = "ef+topk(0.25)";
  const auto states = saved_by(3, stack, Operation::sum);
  const auto group = ThreadTransport::group(2);
  const auto allreduce = make_collective(Kind::allreduce, stack, group[0]);
  const Saved unused =
      make_collective(Kind::allreduce, stack, ThreadTransport::group(3)[2])->save();
  const Saved before = allreduce->save();
  CHECK_THROWS_WITH(allreduce->load(states[0]), contains("load_all"));
  CHECK_THROWS_WITH(allreduce->load_all({}), contains("no state"));
  CHECK_THROWS_WITH(allreduce->load_all({states[0], states[1]}), contains("a run on 3 ranks"));
  CHECK_THROWS_WITH(allreduce->load_all({states[0], states[1], states[1]}),
                    contains("rank 1 twice"));
  CHECK_THROWS_WITH(allreduce->load_all({states[0], states[1], unused}),
                    contains("different runs or steps"));
  CHECK_THROWS_WITH(allreduce->load_all(saved_by(3, "ef+signs", Operation::sum)),
                    contains("Signs"));
  CHECK(allreduce->save() == before);
  CHECK_THROWS_WITH(make_collective(Kind::broadcast, stack, group[0])
                        ->load_all(saved_by(3, stack, Operation::copy, Kind::broadcast)),
                    contains("belongs to their sender"));
}

TEST_CASE("Residuals are loaded into the same stack with other settings") {
  const auto states = saved_by(2, "ef+topk(0.5)", Operation::mean);
  const auto totals = by_rank(2, [&](const ThreadTransport& transport) {
    const auto allreduce = make_collective(Kind::allreduce, "ef+topk(0.25)", transport);
    allreduce->load(states[static_cast<std::size_t>(transport.rank())]);
    return drained(*allreduce, four, {Operation::mean}, 3);
  });
  for (const Doubles& total : totals) CHECK(total == Doubles{0, 0, 2, 1});
}

TEST_CASE("LowRank's residual is loaded under another rank") {
  const Layout matrix{Form::view, {{20, 30}}};
  const Doubles values = gaussian<double>(1, 600)[0];
  const auto totals = by_rank(2, [&](const ThreadTransport& transport) {
    const auto before = make_collective(Kind::allreduce, "ef+lowrank(4)", transport);
    const auto after = make_collective(Kind::allreduce, "ef+lowrank(2)", transport);
    const Doubles first = before->result_of(matrix, values, {Operation::mean});
    after->load(before->save());
    return drained(*after, matrix, {Operation::mean}, 40, first);
  });
  check_close(totals[0], values);
}

// Release 0.1.0 wrote the files that the next cases read. It made one sum of `stored_value`,
// counted in row-major order over all tensors, and stored each rank's state and the result.

double stored_value(int rank, std::size_t i) {
  return static_cast<double>((i * 37 + static_cast<std::size_t>(rank) * 11) % 101) / 8 - 6;
}

Saved golden(const std::string& name) {
  return read_file(std::filesystem::path{__FILE__}.parent_path() / "golden" / name);
}

/// The exact sum, from this index on, less the stored result.
Doubles owed_after(const std::string& result, int ranks, std::size_t first = 0) {
  const Saved bytes = golden(result + ".f32");
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  Doubles owed;
  for (const float value : values) {
    double sum = -value;
    for (int rank = 0; rank < ranks; ++rank) sum += stored_value(rank, first + owed.size());
    owed.push_back(sum);
  }
  return owed;
}

TEST_CASE("State of version 1 resumes a list or a LayoutLeft View") {
  struct Stored {
    std::string name;
    std::string stack;
    Layout layout;
    Shape shape{};
  };
  const Layout list{Form::list, {{100}, {3}, {150}}};
  const Layout left{Form::view, {{10, 14}}, true};
  const std::vector<Stored> all{
      {"list_topk", "ef+topk(0.25)", list},
      {"list_block", "ef+block(4)", list},
      {"list_low_rank", "ef+lowrank(1)", list},
      {"left", "ef+topk(0.25)", left},
      {"left_square", "ef+topk(0.25)", {Form::view, {{12, 12}}, true}},
      {"left_list", "ef+topk(0.25)", {Form::list, {{10, 14}, {3, 3}}, true}},
      {"left_low_rank", "ef+lowrank(1)", left},
      {"left_shaped", "ef+lowrank(1)", left, {10, 14}},
      {"left_reversed", "ef+lowrank(1)", left, {14, 10}}};
  const int ranks = GENERATE(2, 3);
  for (const Stored& stored : all) {
    CAPTURE(stored.name, ranks);
    const auto totals = by_rank(ranks, [&](const ThreadTransport& transport) {
      const auto allreduce = make_collective(Kind::allreduce, stored.stack, transport);
      allreduce->load_all({golden(stored.name + ".0.qcst"), golden(stored.name + ".1.qcst")});
      return drained(*allreduce, stored.layout, {.options = {.shape = stored.shape}}, 60);
    });
    check_close(totals[0], owed_after(stored.name, 2), 1e-3);
  }
}

/// Sums zeros in a LayoutLeft View of these extents, and adds up the results in row-major order.
template <class Collective>
Doubles drained_left(Collective allreduce, const Saved& state, std::size_t planes, std::size_t rows,
                     std::size_t columns) {
  allreduce.load(state);
  Doubles total(planes * rows * columns);
  for (int call = 0; call < 8; ++call) {
    std::vector<float> memory(total.size());
    const Kokkos::View<float***, Kokkos::LayoutLeft, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>
        view{memory.data(), planes, rows, columns};
    allreduce.sum(view);
    for (std::size_t i = 0; i < total.size(); ++i)
      total[i] += view(i / columns / rows, i / columns % rows, i % columns);
  }
  return total;
}

TEST_CASE("State of version 1 resumes a View of three dimensions, and one under Deadline") {
  const auto totals = by_rank(2, [](const ThreadTransport& transport) {
    const std::string ending = detail::text(".", transport.rank(), ".qcst");
    return Buffers<double>{
        drained_left(Allreduce{qcomm::AnyCompressor{"ef+topk(0.25)"}, ScatterReduce{}, transport},
                     golden("left_3d" + ending), 4, 5, 6),
        drained_left(Allreduce{qcomm::AnyCompressor{"ef+block(4)"}, Deadline{}, transport},
                     golden("left_deadline" + ending), 1, 10, 14)};
  });
  check_close(totals[0][0], owed_after("left_3d", 2));
  check_close(totals[0][1], owed_after("left_deadline", 2));
}

TEST_CASE("State of version 1 resumes a ReduceScatter on any number of ranks") {
  const int ranks = GENERATE(1, 2, 3, 4);
  const auto parts = by_rank(ranks, [&](const ThreadTransport& transport) {
    const auto scatter = make_collective(Kind::reduce_scatter, "ef+topk(0.25)/ring", transport);
    scatter->load_all(
        {golden("scattered.0.qcst"), golden("scattered.1.qcst"), golden("scattered.2.qcst")});
    Doubles total(static_cast<std::size_t>(120 / ranks));
    Argument zeros{{.tensors = {{120}}}, Doubles(120)};
    Argument part{{.tensors = {{total.size()}}}, total};
    for (int call = 0; call < 8; ++call) {
      scatter->call({}, zeros, part);
      std::ranges::transform(total, part.values(), total.begin(), std::plus{});
    }
    return total;
  });
  Doubles found;
  Doubles owed;
  for (const Doubles& part : parts) found.insert(found.end(), part.begin(), part.end());
  for (std::size_t rank = 0; rank < 3; ++rank) {
    for (const double value : owed_after(detail::text("scattered.", rank), 3, 40 * rank))
      owed.push_back(value);
  }
  check_close(found, owed);
}

}  // namespace
}  // namespace qcomm::test
