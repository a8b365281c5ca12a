// Compressors that are written with the public Stage alone, under every reducer.

#include <chrono>
#include <cmath>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/simulation.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

using namespace std::chrono_literals;
using Floats = std::vector<float>;
using Any = qcomm::AnyCompressor;

constexpr int ranks = 4;
constexpr std::size_t count = 3001;

/// Error feedback as a user would write it.
struct OwnFeedback {
  static constexpr bool staged = true;

  Any compressor;

  static constexpr bool keeps_state() { return true; }
  [[nodiscard]] std::string describe() const { return "Own(" + compressor.describe() + ")"; }

  template <class Stage>
  void run(Stage& stage) const {
    std::size_t length = 0;
    for (const auto part : stage.inputs()) length += part.size();
    const auto residual = stage.state(length);
    auto next = residual.begin();
    for (const auto part : stage.inputs()) {
      for (auto& value : part) value += *next++;
    }
    stage.track_errors();
    stage.run(compressor);
    if (stage.limit() == 0) return;  // The call is skipped.
    next = residual.begin();
    for (const auto part : stage.errors()) next = std::ranges::copy(part, next).out;
  }
};

/// Lifts values by 2^20 on their way, so that `Fp16` keeps those that are otherwise too small.
struct Lifted {
  static constexpr bool staged = true;

  bool per_message = false;

  [[nodiscard]] bool applies_per_message() const { return per_message; }
  [[nodiscard]] static std::string describe() { return "Lifted"; }

  template <class Stage>
  void run(Stage& stage) const {
    for (const auto part : stage.inputs()) {
      for (auto& value : part) value *= 0x1p20F;
    }
    stage.run(Fp16{});
    for (const auto part : stage.outputs()) {
      for (auto& value : part) value *= 0x1p-20F;
    }
  }
};

/// Each rank's results of six means, end to end. The last rank is late for all but the first.
template <class R>
Buffers<float> means_of(const Any& compressor, const R& reducer, const Buffers<float>& inputs,
                        double lateness = 0) {
  Buffers<float> results(ranks);
  testing::simulate(ranks, {}, [&](testing::SimulatedTransport& net) {
    const auto rank = static_cast<std::size_t>(net.rank());
    Allreduce allreduce{compressor, reducer, net};
    Floats input = inputs[rank];
    Floats output(count);
    const auto keep = [&] {
      results[rank].insert(results[rank].end(), output.begin(), output.end());
    };
    for (int call = 0; call < 6; ++call) {
      net.sleep(call != 0 && rank == ranks - 1 ? lateness : 0);
      allreduce.mean(input, output);
      keep();
      if constexpr (std::is_same_v<R, Gossip>) {
        input = output;
        net.sleep(call == 0 ? 1 + net.rank() : ranks);  // The ranks take turns.
      }
    }
    if constexpr (std::is_same_v<R, Gossip>) {
      allreduce.flush(output);
      keep();
    }
    allreduce.close();
  });
  return results;
}

/// Calls `check(reducer, means)` for each reducer, where `means(compressor, inputs)` runs it.
template <class Check>
void for_each_reducer(const Check& check) {
  const auto with = [&](const auto& reducer, double lateness) {
    CAPTURE(reducer.describe(), lateness);
    check(reducer, [&](const Any& compressor, const Buffers<float>& inputs) {
      return means_of(compressor, reducer, inputs, lateness);
    });
  };
  with(Ring{}, 0);
  with(Deadline{.limit = 1s}, 0);
  with(Deadline{.limit = 1s, .strict = true}, 5);
  with(SemiAsync{.quorum = ranks}, 0);
  with(SemiAsync{.quorum = ranks - 1, .staleness = 2}, 5);
  with(Gossip{Graph::exponential}, 0);
}

TEST_CASE("A user's error feedback gives the bits of the built-in one under every reducer") {
  const Buffers<float> inputs = gradients<float>(ranks, count);
  const std::string inner = GENERATE("block(2)", "hadamard(64)+block(4)");
  CAPTURE(inner);
  for_each_reducer([&]<class R>(const R& /*reducer*/, const auto& means) {
    const Buffers<float> own = means(Any{OwnFeedback{Any{inner}}}, inputs);
    CHECK(std::ranges::equal(own, means(Any{"ef+" + inner}, inputs), same_bits<float>));
    // Gossip loses nothing for good, so there alone error feedback has nothing to add.
    CHECK(std::ranges::equal(own, means(Any{inner}, inputs), same_bits<float>) ==
          std::is_same_v<R, Gossip>);
  });
}

TEST_CASE("A user's adaptor runs around the compressor under every reducer") {
  const bool per_message = GENERATE(false, true);
  CAPTURE(per_message);
  const Buffers<float> inputs = gaussian<float>(ranks, count, 0x1p-30);
  for_each_reducer([&](const auto& /*reducer*/, const auto& means) {
    // Bf16 has the range for these values, and its packets are lost at the same places.
    const Buffers<float> close = means(Any{"bf16"}, inputs);
    const auto worst_error = [&](const Any& compressor) {
      const Buffers<float> results = means(compressor, inputs);
      double worst = 0;
      for (std::size_t r = 0; r < ranks; ++r) {
        for (std::size_t i = 0; i < close[r].size(); ++i) {
          const double error = std::abs(double{results[r].at(i)} - double{close[r][i]}) * 0x1p30;
          if (!(error <= worst)) worst = error;
        }
      }
      return worst;
    };
    CHECK(worst_error(Any{Lifted{per_message}}) < 0.04);  // A few roundings to bf16.
    CHECK(worst_error(Any{"fp16"}) > 0.5);
  });
}

}  // namespace
}  // namespace qcomm::test
