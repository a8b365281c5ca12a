// The tensors of a list are compressed apart, and keep their own state.

#include <cmath>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/named_collective.hpp"

namespace qcomm::test {
namespace {

using Doubles = std::vector<double>;

Settings mean() { return {.operation = Operation::mean}; }

Layout list_of(std::vector<Extents> tensors) { return {Form::list, std::move(tensors)}; }

Doubles wave(double scale, std::size_t count = 100) {
  return tabulate<double>(
      1, count, [&](int, std::size_t i) { return static_cast<float>(scale * std::sin(i)); })[0];
}

Doubles joined(Doubles first, const Doubles& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The result of a mean on ranks that have the same values.
Doubles mean_of(const std::string& stack, const Layout& layout, const Doubles& values,
                int ranks = 2) {
  return by_rank(ranks, [&](const ThreadTransport& transport) {
    return make_collective(Kind::allreduce, stack, transport)->result_of(layout, values, mean());
  })[0];
}

/// The RMS error of the last values of a result.
double error_at_end(const Doubles& result, const Doubles& exact) {
  double squares = 0;
  for (std::size_t i = 0; i < exact.size(); ++i)
    squares += std::pow(result[result.size() - exact.size() + i] - exact[i], 2);
  return std::sqrt(squares / static_cast<double>(exact.size()));
}

std::vector<std::string> stacks() {
  return {"block(8)",
          "block(4)/ring",
          "hadamard+block(4)",
          "signs/tree",
          "adaptive",
          "adaptive(group=256)/deadline",
          "nofm(2,8)",
          "nofm(2,4)+block(4)",
          "qsgd(8)",
          "bounded(relative=0.01)",
          "bounded(0.001)",
          "sparseqsgd(64)",
          "frequency",
          "topk(0.5)",
          "topk(0.5)+block(4)",
          "lowrank(2)",
          "block(4)/deadline",
          "hadamard+signs/deadline",
          "block(8)/hierarchical(1,within=block(4))"};
}

TEST_CASE("A small tensor beside a large one has about the error that it has alone") {
  const std::string stack = GENERATE(from_range(stacks()));
  CAPTURE(stack);
  const Doubles small = wave(0.01);
  const Doubles in_list = mean_of(stack, list_of({{10, 10}, {10, 10}}), joined(wave(1), small));
  const Doubles alone = mean_of(stack, {Form::view, {{10, 10}}}, small);
  CHECK(error_at_end(in_list, small) <= 1.5 * error_at_end(alone, small) + 1e-8);
}

TEST_CASE("A tensor of zeros in a list stays zero") {
  const std::string stack = GENERATE(from_range(stacks()));
  CAPTURE(stack);
  const Doubles values = joined(joined(Doubles(100, 1), Doubles(100)), wave(5, 30));
  const Doubles result = mean_of(stack, list_of({{100}, {100}, {30}}), values);
  CHECK(Doubles(&result[100], &result[200]) == Doubles(100));
}

TEST_CASE("Tensors stay apart where a group's shards begin inside a codec's block") {
  const std::string stack =
      GENERATE("nofm(3,8)+block(8)/hierarchical(2,within=none)",
               "nofm(1,3)/hierarchical(2,within=none)", "none/hierarchical(2,within=nofm(1,3))");
  CAPTURE(stack);
  for (const std::size_t length : {99U, 1000U, 1023U}) {
    // Only the last value of the large tensor, and only the first of the small one, is not zero.
    Doubles values(2 * length + 3);
    values[2 * length - 1] = 64;
    values[2 * length] = 0x1p-6;
    const Doubles result = mean_of(stack, list_of({{length}, {length}, {3}}), values, 4);
    CAPTURE(length);
    CHECK(std::abs(result[2 * length] / values[2 * length] - 1) < 0.02);
  }
}

TEST_CASE("A View keeps its shape in a list of one") {
  const Doubles values = wave(1, 600);
  CHECK(mean_of("lowrank(2)", list_of({{20, 30}}), values) ==
        mean_of("lowrank(2)", {Form::view, {{20, 30}}}, values));
}

TEST_CASE("Tensors of one length are told apart by their extents") {
  using Weights = Kokkos::View<float****, Kokkos::LayoutRight, Kokkos::HostSpace>;
  Allreduce allreduce{ErrorFeedback{TopK{}}, Ring{}, ThreadTransport::group(1)[0]};
  std::vector<Weights> list{Weights{"a", 2, 4, 3, 5}, Weights{"b", 2, 3, 4, 5}};
  allreduce.sum(list);
  std::swap(list[0], list[1]);
  CHECK_THROWS_WITH(allreduce.sum(list), contains("with extents") && contains("one order"));
}

TEST_CASE("A list that is reordered or cut anew is refused, and keeps its residuals") {
  const std::string stack = GENERATE("ef+topk(0.25)", "ef+block(2)/deadline");
  const auto errors = by_rank(2, [&](const ThreadTransport& transport) {
    const auto allreduce = make_collective(Kind::allreduce, stack, transport);
    allreduce->result_of(list_of({{3}, {1}}), {0, 1, 4, 3}, mean());
    const auto error_of = [&](const std::vector<Extents>& tensors) {
      return thrown_by([&] { allreduce->result_of(list_of(tensors), Doubles(4), mean()); });
    };
    std::vector<std::string> own{error_of({{1}, {3}}), error_of({{2}, {2}})};
    if (allreduce->result_of(list_of({{3}, {1}}), Doubles(4), mean())[1] == 0) own.clear();
    return own;
  });
  for (const auto& own : errors) {
    REQUIRE(own.size() == 2);
    CHECK_THAT(own[0], contains("InvalidArgument") && contains("tensors of 3, 1") &&
                           contains("tensors of 1, 3") && contains("one order"));
    CHECK_THAT(own[1], contains("tensors of 2, 2"));
  }
}

}  // namespace
}  // namespace qcomm::test
