// Programs test the floating-point exception flags to find their own mistakes.

#include <cfenv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Any = qcomm::AnyCompressor;

constexpr int watched = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

const std::vector<std::string> for_all_uses{"none",
                                            "fp16",
                                            "bf16",
                                            "signs",
                                            "adaptive",
                                            "nofm",
                                            "block(2)",
                                            "block(8)",
                                            "qsgd(8)",
                                            "qsgd(bits=4, dithering=exponential, norm=l2)",
                                            "sparseqsgd(4)",
                                            "topk(0.1)",
                                            "topk(0.1)+block(4)",
                                            "hadamard+block(4)",
                                            "frequency",
                                            "frequency(cold=0)",
                                            "bounded(absolute=0.01)",
                                            "bounded(absolute=1e-300)",
                                            "bounded(absolute=1e300)",
                                            "bounded(relative=0.01, effort=compact, fill=2)",
                                            "bounded(relative=0.01, effort=smallest)"};

std::vector<std::string> stacks_with(std::vector<std::string> more) {
  more.insert(more.end(), for_all_uses.begin(), for_all_uses.end());
  return more;
}

std::vector<std::string> moving_stacks() {
  return stacks_with({"bounded(psnr=40)", "bounded(pointwise=0.01)"});
}

/// Lengths are even. A scale of 0 tempts a codec to divide by it, and the extreme ones to overflow.
template <class T>
std::vector<std::vector<T>> finite_inputs() {
  using Limits = std::numeric_limits<T>;
  std::vector<std::vector<T>> inputs{{1, 2, 3, 4}, {}, std::vector<T>(130, 7)};
  for (const T scale : {T{0}, T{1}, Limits::min(), Limits::max() / 4}) {
    std::vector<T>& values = inputs.emplace_back(300);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = scale * std::sin(static_cast<T>(i));
  }
  return inputs;
}

template <class Work>
int raised_by(const Work& work) {
  std::feclearexcept(FE_ALL_EXCEPT);
  work();
  return std::fetestexcept(watched);
}

/// `work(transport, compressor, values)` also constructs and destroys its collective.
template <class T, class Work>
void check_two_ranks(const std::vector<std::string>& stacks, const Work& work) {
  for (const std::string& stack : stacks) {
    int number = 0;
    for (const std::vector<T>& input : finite_inputs<T>()) {
      CAPTURE(stack, number++);
      std::vector<int> raised(2);
      testing::run_ranks(2, [&](const ThreadTransport& transport) {
        std::vector<T> values = input;
        raised[static_cast<std::size_t>(transport.rank())] =
            raised_by([&] { work(transport, Any{stack}, values); });
      });
      CHECK(raised == std::vector{0, 0});
    }
  }
}

TEMPLATE_TEST_CASE("Streams of finite values raise no floating-point flag", "", float, double) {
  for (const std::string& stack : moving_stacks()) {
    int number = 0;
    for (std::vector<TestType>& values : finite_inputs<TestType>()) {
      CAPTURE(stack, number++);
      const Any compressor{stack};
      std::vector<std::byte> stream;
      CHECK(raised_by([&] { stream.resize(max_compressed_bytes<TestType>(compressor, 9)); }) == 0);
      CHECK(raised_by([&] { stream = compress(compressor, values); }) == 0);
      CHECK(raised_by([&] { decompress(compressor, stream, values); }) == 0);
    }
  }
}

TEST_CASE("The size of a stream raises no floating-point flag") {
  const auto check = [](const auto& compressor) {
    INFO(compressor.describe());
    std::size_t size = 0;
    CHECK(raised_by([&] { size = max_compressed_bytes<float>(compressor, 9); }) == 0);
    CHECK(size != 0);
  };
  check(ErrorBounded{.absolute = 1e-310});
  check(ErrorBounded{.absolute = 1e308, .fill = 1e300});
  check(ErrorBounded{.relative = 1e300});
  check(ErrorBounded{.pointwise = 0.01});
  check(ErrorBounded{.psnr = 40});
  check(GlobalQsgd{});
  check(SparseQsgd{});
  check(FrequencyAware{});
}

TEST_CASE("A flag that the program has raised stays raised") {
  std::vector<float> values{1, 2, 3, 4};
  const ErrorBounded compressor{.absolute = 0.01};
  CHECK(raised_by([&] {
          const volatile float zero = 0;
          const volatile float quotient = 1 / zero;
          static_cast<void>(quotient);
          decompress(compressor, compress(compressor, values), values);
        }) == FE_DIVBYZERO);
}

TEMPLATE_TEST_CASE("Moving finite values raises no floating-point flag", "", float, double) {
  check_two_ranks<TestType>(
      moving_stacks(), [](const ThreadTransport& transport, const Any& compressor, auto& values) {
        std::vector<TestType> all(2 * values.size());
        AllGather{compressor, Ring{}, transport}.gather(values, all);
        AllToAll{compressor, transport}.exchange(values, std::span{all}.first(values.size()));
        Broadcast{compressor, Tree{}, transport}.start_broadcast(values, 1).wait();
      });
}

TEMPLATE_TEST_CASE("Adding finite values raises no floating-point flag", "", float, double) {
  using T = TestType;
  check_two_ranks<T>(stacks_with({"ef+topk(0.1)", "ef+hadamard+block(4)", "ef+lowrank(2)"}),
                     [](const ThreadTransport& transport, const Any& compressor, auto& values) {
                       Allreduce allreduce{compressor, ScatterReduce{}, transport};
                       allreduce.mean(values, {.shape = Shape{2, values.size() / 2}});
                       allreduce.start_mean(values, {.slot = 1}).wait();
                       std::vector list{std::span{values}.first(values.size() / 2),
                                        std::span{values}.last(values.size() / 2)};
                       allreduce.sum(list, {.slot = 2});
                       allreduce.load(allreduce.save());
                     });
  check_two_ranks<T>(for_all_uses,
                     [](const ThreadTransport& transport, const Any& compressor, auto& values) {
                       std::vector<T> half(values.size() / 2);
                       ReduceScatter{compressor, Ring{}, transport}.sum(values, half);
                     });
}

TEST_CASE("The reducers that poll raise no floating-point flag") {
  const std::vector<std::string> stacks{"none", "block(4)", "hadamard+block(8)"};
  check_two_ranks<float>(stacks, [](const auto& transport, const Any& compressor, auto& values) {
    Allreduce allreduce{compressor, Deadline{}, transport};
    for (int call = 0; call < 25; ++call) allreduce.mean(values);
  });
  check_two_ranks<float>(stacks, [](const auto& transport, const Any& compressor, auto& values) {
    Allreduce allreduce{compressor, SemiAsync{.quorum = 2}, transport};
    for (int call = 0; call < 5; ++call) allreduce.mean(values);
    allreduce.close();
  });
  check_two_ranks<float>(stacks, [](const auto& transport, const Any& compressor, auto& values) {
    Allreduce allreduce{compressor, Gossip{}, transport};
    for (int call = 0; call < 5; ++call) allreduce.mean(values);
    allreduce.flush(values);
  });
}

TEST_CASE("An embedding exchange raises no floating-point flag") {
  check_two_ranks<float>({"frequency"}, [](const auto& transport, const Any&, auto& values) {
    if (values.empty()) return;
    const std::vector<Table> tables{
        {.name = "all", .rows = values.size() / 2, .width = 2, .owner = 0}};
    EmbeddingExchange exchange{tables, FrequencyAware{}, FrequencyAware{}, transport};
    const std::vector<std::int64_t> ids{0, 1, 1};
    std::vector<std::vector<float>> rows{std::vector<float>(6)};
    const std::span<float> weights =
        std::span{values}.first(transport.rank() == 0 ? values.size() : 0);
    const std::vector<Lookup<float>> lookups{{.weights = weights, .ids = ids, .output = rows[0]}};
    exchange.forward(lookups);
    static_cast<void>(exchange.backward(rows));
    exchange.load(exchange.save());
  });
}

}  // namespace
}  // namespace qcomm::test
