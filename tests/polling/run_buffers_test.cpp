// Lists and layouts under SemiAsync and Gossip.

#include <algorithm>
#include <array>
#include <cmath>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

using Any = qcomm::AnyCompressor;
using List = std::vector<std::vector<float>>;

template <class Layout>
using Matrix = Kokkos::View<float**, Layout, Kokkos::HostSpace>;

template <class R>
R in_step() {
  if constexpr (std::is_same_v<R, SemiAsync>) return {.staleness = 0};
  return {};
}

/// One mean of `SemiAsync`, or a few of `Gossip` with no exact one at the end.
template <class R, class Buffer>
void average(const Any& compressor, SimulatedTransport& net, Buffer& buffer) {
  Allreduce allreduce{compressor, in_step<R>(), net};
  for (int call = 0; call < (std::is_same_v<R, Gossip> ? 6 : 1); ++call) {
    allreduce.mean(buffer);
    allreduce.flush();
  }
  allreduce.close();
}

/// For each tensor, the ranks' RMS distance from the mean, over the tensor's size.
template <class R>
std::vector<double> errors_of(const Any& compressor, const std::vector<std::size_t>& lengths,
                              const std::vector<double>& sizes) {
  std::vector<double> errors(sizes.size());
  simulate(2, {.packet_bytes = 576}, [&](SimulatedTransport& net) {
    const auto rank = static_cast<std::size_t>(net.rank());
    List list;
    for (std::size_t t = 0; t < sizes.size(); ++t)
      list.push_back(gaussian<float>(2, lengths[t], sizes[t])[rank]);
    average<R>(compressor, net, list);
    for (std::size_t t = 0; t < sizes.size(); ++t) {
      const Buffers<float> inputs = gaussian<float>(2, lengths[t], sizes[t]);
      for (std::size_t i = 0; i < lengths[t]; ++i)
        errors[t] += std::pow(list[t][i] - (double{inputs[0][i]} + inputs[1][i]) / 2, 2);
    }
  });
  for (double& error : errors) error = std::sqrt(error);
  return errors;
}

TEMPLATE_TEST_CASE("Each tensor of a list has about its own error, and zeros stay zero", "",
                   SemiAsync, Gossip) {
  const std::string stack =
      GENERATE("block(8)", "block(2)", "qsgd(8)", "signs", "topk(0.25)", "hadamard+block(4)",
               "ef+hadamard+block(4)", "ef+topk(0.25)+block(8)", "bounded(relative=0.01)");
  CAPTURE(stack);
  const std::vector<std::size_t> lengths{300, 200, 0, 100, 330, 201};
  const std::vector<double> sizes{1, 1e-4, 1, 0, 100, 1e-2};
  const std::vector<double> together = errors_of<TestType>(Any{stack}, lengths, sizes);
  for (std::size_t t = 0; t < sizes.size(); ++t) {
    CAPTURE(t);
    CHECK(together[t] <= 2 * errors_of<TestType>(Any{stack}, {lengths[t]}, {sizes[t]})[0]);
  }
  CHECK(together[3] == 0);
}

TEST_CASE("A rank that is behind reads a list's results, with adaptors around the whole round") {
  const auto totals = by_simulated_rank(3, {}, [](SimulatedTransport& net) {
    Allreduce allreduce{Any{"ef+hadamard+block(8)"}, SemiAsync{.quorum = 2, .decay = 1}, net};
    std::array<double, 3> total{};
    List list;
    const auto apply = [&](const Outcome& /*outcome*/) {
      for (std::size_t t = 0; t < 3; ++t) total[t] += list[t][50];
    };
    for (int call = 0; call < 4; ++call) {
      net.sleep(net.rank() == 2 ? 1 : 0.1);
      list = {std::vector<float>(100, 1), std::vector<float>(70), std::vector<float>(900, 1e-4F)};
      apply(allreduce.sum(list));
    }
    allreduce.flush(list, apply);
    return total;
  });
  CHECK(std::ranges::count(totals, totals[0]) == 3);
  CHECK(std::abs(totals[0][0] - 12) < 0.2);
  CHECK(totals[0][1] == 0);
  CHECK(std::abs(totals[0][2] - 12e-4) < 0.2e-4);
}

TEMPLATE_TEST_CASE("A list that is reordered within a run is an error on every rank", "", SemiAsync,
                   Gossip) {
  const bool has_same_lengths = GENERATE(false, true);
  simulate(2, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{Any{"block(8)"}, in_step<TestType>(), net};
    const Matrix<Kokkos::LayoutRight> a{"a", 2, 3};
    const Matrix<Kokkos::LayoutRight> b{"b", 3, has_same_lengths ? 2U : 4U};
    allreduce.mean(std::array{a, b});
    CHECK_THAT(thrown_by([&] {
                 allreduce.mean(net.rank() == 1 ? std::array{b, a} : std::array{a, b});
                 allreduce.flush();
               }),
               contains(has_same_lengths ? "keep a list in one order" : "Mismatch"));
  });
}

TEST_CASE("SemiAsync refuses a reordered list in a later run, and keeps its residuals") {
  simulate(2, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{Any{"ef+topk(0.25)"}, in_step<SemiAsync>(), net};
    List list{{0, 2, 4}, {3}};
    allreduce.mean(list);
    allreduce.flush();
    list = {{0}, {0, 0, 0}};
    CHECK_THAT(thrown_by([&] { allreduce.mean(list); }), contains("keep a list in one order"));
    list = {{0, 0, 0}, {0}};
    allreduce.mean(list);
    allreduce.flush();
    CHECK(list == List{{0, 2, 0}, {0}});
  });
}

/// All results in row-major order. One rank is late, and fetches some by other calls than `mean`.
template <class R, class Layout>
std::vector<std::vector<float>> results_in(const CallOptions& options) {
  return by_simulated_rank(3, {}, [&](SimulatedTransport& net) {
    const Matrix<Layout> x{"x", 20, 30};
    std::vector<float> results;
    const auto keep = [&](const Outcome& /*outcome*/) {
      for (int i = 0; i < 600; ++i) results.push_back(x(i / 30, i % 30));
    };
    R reducer{};
    if constexpr (std::is_same_v<R, SemiAsync>) reducer.quorum = 2;
    Allreduce allreduce{Any{"ef+block(4)"}, reducer, net};
    for (int call = 0; call < 4; ++call) {
      net.sleep(net.rank() == 2 ? 1 : 0.1);
      for (int i = 0; i < 600; ++i)
        x(i / 30, i % 30) = std::sin(static_cast<float>(i + net.rank()));
      keep(allreduce.mean(x, options));
    }
    if constexpr (std::is_same_v<R, Gossip>) {
      keep(allreduce.flush(x));
    } else {
      allreduce.flush(x, keep);
    }
    return results;
  });
}

TEMPLATE_TEST_CASE("LayoutLeft gives the bits of LayoutRight throughout a run", "", SemiAsync,
                   Gossip) {
  const Shape shape = GENERATE(Shape{}, Shape{20, 30});
  CHECK(results_in<TestType, Kokkos::LayoutLeft>({.shape = shape}) ==
        results_in<TestType, Kokkos::LayoutRight>({.shape = shape}));
}

}  // namespace
}  // namespace qcomm::test
