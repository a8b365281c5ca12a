// What each adaptor and each staged compressor computes.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/chosen.hpp"

namespace qcomm::test {
namespace {

using Doubles = std::vector<double>;

template <class T>
Doubles total_of(const Buffers<T>& buffers) {
  Doubles total(buffers.front().size());
  for (const std::vector<T>& buffer : buffers) {
    for (std::size_t i = 0; i < total.size(); ++i) total[i] += buffer[i];
  }
  return total;
}

/// Squared error over squared norm.
template <class T>
double error_of(const std::vector<T>& result, const Doubles& exact, double scale = 1) {
  double error = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) error += std::pow(result[i] * scale - exact[i], 2);
  return error / std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0);
}

template <class T>
std::vector<T> sum_with(const std::string& stack, const Buffers<T>& inputs,
                        const Shape& shape = {}) {
  return results_of<T>(stack, Operation::sum, {inputs}, {.shape = shape}).front();
}

/// The first array of slot 0.
Doubles residual_in(const Chosen& allreduce) {
  const detail::Bytes state = allreduce.save();
  const auto bytes = detail::SavedState::read(state).slots.at(0).arrays[0];
  Doubles residual(bytes.size() / sizeof(double));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span{residual}).begin());
  return residual;
}

TEST_CASE("With error feedback, results and residuals add up to the inputs") {
  const std::string inner =
      GENERATE("block(2)", "fp16", "signs", "qsgd(8)", "qsgd(8,exponential)", "bounded(0.5)",
               "sparseqsgd(40)", "topk(0.1)", "topk(0.3)+block(4)", "hadamard(256)+signs",
               "hadamard(64)+topk(0.2)", "lowrank(2)");
  const std::string reducer = GENERATE("scatter", "ring", "tree", "hierarchical(2)");
  const Operation operation = GENERATE(Operation::sum, Operation::mean);
  CAPTURE(inner, reducer, operation == Operation::mean);
  constexpr int ranks = 5;
  constexpr std::size_t count = 1100;
  Buffers<double> inputs(3 * ranks);
  Buffers<double> accounted(3 + ranks);
  run_chosen("ef+" + inner + "/" + reducer, ranks, [&](std::size_t rank, Chosen& allreduce) {
    for (std::size_t call = 0; call < 3; ++call) {
      Doubles values = inputs[call * ranks + rank] = gaussian_values(count, call * ranks + rank);
      allreduce.reduce(operation, values, {});
      for (double& value : values) value *= operation == Operation::mean ? ranks : 1;
      if (rank == 0) accounted[call] = values;
    }
    accounted[3 + rank] = residual_in(allreduce);
  });
  CHECK(error_of(total_of(accounted), total_of(inputs)) < 1e-24);
  accounted.resize(3);
  CHECK(error_of(total_of(accounted), total_of(inputs)) > 1e-10);  // There was something to keep.
}

TEMPLATE_TEST_CASE("A rotation is undone at any length, and pads nothing", "", float, double) {
  const std::size_t count = GENERATE(1U, 2U, 3U, 127U, 1024U, 5001U);
  const std::string block = GENERATE("1", "2", "512", "8192");
  const auto inputs = gaussian<TestType>(3, count);
  CHECK(error_of(sum_with("hadamard(" + block + ")+none/ring", inputs), total_of(inputs)) < 1e-11);
  std::vector<std::uint64_t> sent(2);
  run_chosen("hadamard(" + block + ")+fp16", 2, [&](std::size_t rank, Chosen& allreduce) {
    std::vector<TestType> values = inputs[rank];
    allreduce.reduce(Operation::sum, values, {});
    // An adaptor's first call also asks whether all ranks had the memory for it.
    const std::uint64_t in_first = allreduce.stats().wire_bytes;
    allreduce.reduce(Operation::sum, values, {});
    sent[rank] = allreduce.stats().wire_bytes - in_first;
  });
  CHECK(sent[0] + sent[1] == 2 * (detail::Fold::least_bytes<detail::Proposal>() + 2 * count));
}

TEST_CASE("A rotation tames outliers, with fresh signs at each call") {
  auto inputs = gaussian<float>(4, 8192);
  for (auto& input : inputs) {
    for (std::size_t i = 5; i < input.size(); i += 100) input[i] *= 15;
  }
  const auto rotated =
      results_of<float>("hadamard+block(4,nearest)", Operation::sum, {inputs, inputs});
  CHECK(error_of(rotated[0], total_of(inputs)) < 0.03);
  CHECK(error_of(sum_with("block(4,nearest)", inputs), total_of(inputs)) > 0.06);
  CHECK_FALSE(same_bits(rotated[0], rotated[1]));
}

TEMPLATE_TEST_CASE("TopK adds just each rank's largest values, ties by position", "", float,
                   double) {
  const std::size_t count = GENERATE(1U, 333U, 70000U);
  const double grain = GENERATE(0.0, 0.5);  // With a grain, thousands of values tie.
  auto inputs = tabulate<TestType>(
      3, count, [&, values = gaussian_values(3 * count, 1)](int rank, std::size_t i) {
        const double value = values[static_cast<std::size_t>(rank) * count + i];
        return grain == 0 ? value : std::round(value / grain) * grain;
      });
  inputs[1].back() = 50;
  Buffers<TestType> kept = inputs;
  for (auto& values : kept) {
    std::vector<std::size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair{-std::abs(values[i]), i}; });
    for (std::size_t k = std::max<std::size_t>(count / 100, 1); k < count; ++k)
      values[order[k]] = 0;
  }
  const auto result = sum_with("topk(0.01)/ring", inputs);
  CHECK(std::ranges::equal(result, total_of(kept), [](double a, double b) {
    return std::abs(a - b) <= 1e-5 && (b != 0 || a == 0);
  }));
  CHECK(result.back() > 45);
}

TEST_CASE("TopK keeps every value that is not finite, however few it may keep") {
  auto inputs = gaussian<float>(2, 1000);
  for (std::size_t i = 0; i < 50; ++i) {
    inputs[1][3 * i] = i % 2 == 0 ? std::numeric_limits<float>::quiet_NaN()
                                  : -std::numeric_limits<float>::infinity();
  }
  CHECK(std::ranges::count_if(sum_with("topk(0.001)", inputs),
                              [](float x) { return !std::isfinite(x); }) == 50);
}

TEMPLATE_TEST_CASE("Signs come back times their block's mean magnitude", "", float, double) {
  const auto values = gaussian<TestType>(1, 128 + 37).front();
  std::vector<TestType> restored(values.size());
  decompress(Signs{}, compress(Signs{}, values), restored);
  for (const auto& [first, count] : {std::pair{0U, 128U}, std::pair{128U, 37U}}) {
    double mean = 0;
    for (std::size_t i = first; i < first + count; ++i) mean += std::abs(double{values[i]}) / count;
    CHECK(std::ranges::equal(
        std::span{values}.subspan(first, count), std::span{restored}.subspan(first, count),
        [&](double x, double y) { return std::abs(y - std::copysign(mean, x)) < 1e-5; }));
  }
}

TEST_CASE(
    "Sparse Global-QSGD adds whole levels of one norm, with an error that no reducer changes") {
  const auto inputs = gaussian<double>(4, 40000);
  double norm = 0;
  for (const Doubles& input : inputs)
    norm += std::inner_product(input.begin(), input.end(), input.begin(), 0.0);
  const double step = std::sqrt(norm) / 20;
  for (const char* stack : {"sparseqsgd(20)/scatter", "sparseqsgd(20)/ring"}) {
    const Doubles result = sum_with(stack, inputs);
    CHECK(std::ranges::all_of(result,
                              [&](double x) { return std::abs(std::remainder(x, step)) < 1e-3; }));
    CHECK(std::ranges::count(result, 0.0) > 33000);
    // Each input adds a variance of |x| step - x^2, at most.
    CHECK(error_of(result, total_of(inputs)) < 1.05 * (std::sqrt(2 / M_PI) * step - 1));
  }
}

TEMPLATE_TEST_CASE("LowRank finds a matrix of its rank at once, and a leading part in time", "",
                   float, double) {
  const std::size_t rows = GENERATE(37U, 530U);
  const std::size_t columns = rows == 37 ? 4200 : 45;
  const auto factors = gaussian<double>(12, rows + columns);
  const auto matrices = [&](double last_weight) {
    return tabulate<TestType>(3, rows * columns, [&](int rank, std::size_t i) {
      double sum = 0;
      for (std::size_t k = 0; k < 12; ++k) {
        sum += (k < 6 ? 1 + rank : last_weight) * factors[k][i / columns] *
               factors[k][rows + i % columns];
      }
      return sum;
    });
  };
  const Shape shape{rows, columns};
  const auto low = matrices(0);
  CHECK(error_of(sum_with("lowrank(6)", low, shape), total_of(low)) < 1e-9);
  CHECK(error_of(sum_with("lowrank(9)/ring", low, shape), total_of(low)) < 1e-9);
  const auto full = matrices(0.5);
  const auto results =
      results_of<TestType>("lowrank(6)", Operation::mean, {6, full}, {.shape = shape});
  CHECK(error_of(results[5], total_of(full), 3) < 0.8 * error_of(results[0], total_of(full), 3));
  CHECK(error_of(results[5], total_of(full), 3) < error_of(total_of(low), total_of(full)));
}

TEST_CASE("LowRank sends what is no part of a matrix as it is, and counts what it saves") {
  const auto inputs = gaussian<double>(2, 10007);
  CHECK(sum_with("lowrank(4)", inputs).back() == inputs[0].back() + inputs[1].back());
  CHECK(sum_with("lowrank(4)", inputs, {1, 10007}) == total_of(inputs));
  Stats stats;
  run_chosen("lowrank(4)", 2, [&](std::size_t rank, Chosen& allreduce) {
    Doubles values = inputs[rank];
    allreduce.reduce(Operation::sum, values, {});
    if (rank == 0) stats = allreduce.stats();
  });
  CHECK(stats.raw_bytes == 10007 * sizeof(double));
  CHECK(stats.wire_bytes < 900 * sizeof(double));
}

TEST_CASE("Adaptors work in the collectives that cut a buffer into parts") {
  constexpr int calls = 40;
  const ErrorFeedback stack{Hadamard{BlockQuantizer{.bits = 4, .rounding = Rounding::nearest}, 64}};
  const std::vector<int> counts{300, 0, 77};
  const auto inputs = gaussian<float>(3, 377);
  const auto part_of = [&](const auto& whole, int rank) {
    return Doubles(whole.begin() + (rank == 0 ? 0 : 300), whole.begin() + (rank == 2 ? 377 : 300));
  };
  const auto errors = by_rank(3, [&](const ThreadTransport& transport) {
    const int rank = transport.rank();
    const std::vector<float>& input = inputs[static_cast<std::size_t>(rank)];
    const Doubles own = part_of(inputs[0], rank);
    const std::vector<float> part(own.begin(), own.end());
    ReduceScatter scatter{stack, Hierarchical{.group_size = 2}, transport};
    AllGather gather{stack, Ring{}, transport};
    Broadcast broadcast{stack, Tree{}, transport};
    AllToAll all_to_all{stack, transport};
    std::vector<Buffers<float>> outputs(4);
    for (int call = 0; call < calls; ++call) {
      scatter.sum(input, outputs[0].emplace_back(part.size()), counts);
      gather.gather(part, outputs[1].emplace_back(377), counts);
      broadcast.broadcast(outputs[2].emplace_back(input), 2);
      all_to_all.exchange(input, counts, outputs[3].emplace_back(3 * part.size()),
                          std::vector<std::size_t>(3, part.size()));
    }
    Buffers<double> expected{part_of(total_of(inputs), rank),
                             total_of<float>({inputs[0]}),
                             total_of<float>({inputs[2]}),
                             {}};
    for (const auto& from : inputs)
      std::ranges::copy(part_of(from, rank), std::back_inserter(expected[3]));
    Doubles found;
    for (std::size_t k = 0; k < 4; ++k) {
      if (!expected[k].empty())
        found.push_back(error_of(total_of(outputs[k]), expected[k], 1.0 / calls));
    }
    return found;
  });
  // One call errs by 0.01. Independent errors would average to 1/40 of that, and these cancel.
  for (const Doubles& found : errors) CHECK(std::ranges::max(found) < 4e-5);
}

}  // namespace
}  // namespace qcomm::test
