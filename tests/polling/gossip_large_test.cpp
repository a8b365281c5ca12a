// A large model travels in slices, and most of what Gossip keeps of it is in fixed point.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <qcomm/qcomm.hpp>
#include <span>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/kernels/shared.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

constexpr std::size_t large = detail::ModelPieces::most_in_small_model + 1001;

Faults fast_links() { return {.bytes_per_second = 1e10, .packet_bytes = 32768, .capacity = 8}; }

TEMPLATE_TEST_CASE("Fixed point keeps half the digits, and hands back the rest", "", float,
                   double) {
  using T = TestType;
  using Limits = std::numeric_limits<T>;
  const T size = GENERATE(T{0}, 8 * Limits::denorm_min(), T{1e-20F}, T{1}, Limits::max());
  CAPTURE(size);
  const Kokkos::DefaultHostExecutionSpace space;
  const detail::ModelPieces model{large, {}};
  const auto& piece = model.all.back();
  detail::StateArray array;
  std::vector<T> given(piece.count);
  for (std::size_t i = 0; i < given.size(); ++i) given[i] = size * std::cos(static_cast<T>(i));
  given[5] = Limits::infinity();
  std::vector<T> rest(piece.count, 1);
  const detail::OpenPiece first{space, array, model, piece, rest.data()};
  space.fence();
  CHECK(rest == std::vector<T>(piece.count));
  std::ranges::copy(given, rest.begin());
  CHECK(first.close().data() == rest.data());
  std::vector<T> kept(piece.count);
  const detail::OpenPiece second{space, array, model, piece, kept.data()};
  space.fence();
  CHECK(std::isnan(second.values[5]));
  const T step = std::max(std::ldexp(size, 1 - detail::FixedPoint<T>::digits), Limits::min());
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (i != 5 && (kept[i] + rest[i] != given[i] || std::abs(rest[i]) > step / 2)) ++wrong;
  }
  CHECK(wrong == 0);
}

/// The most memory that a rank has held, over the model's.
template <class C>
double multiple(const C& compressor, int ranks) {
  return std::ranges::max(by_simulated_rank(ranks, fast_links(), [&](SimulatedTransport& net) {
    Allreduce gossip{compressor, Gossip{}, net};
    std::vector<float> x = ramp(net.rank(), std::size_t{1} << 21);
    std::size_t most = 0;
    for (int call = 0; call < 4; ++call) {
      gossip.mean(x);
      gossip.flush();
      most = std::max<std::size_t>(most, gossip.stats().scratch_bytes);
    }
    gossip.flush(x);
    most = std::max<std::size_t>(most, gossip.stats().scratch_bytes);
    return static_cast<double>(most) / static_cast<double>(x.size() * sizeof(float));
  }));
}

TEST_CASE("Gossip holds a few times a large model") {
  CHECK(multiple(BlockQuantizer{.bits = 8}, 2) < 3.8);
  CHECK(multiple(BlockQuantizer{.bits = 8}, 4) < 4.8);
  CHECK(multiple(ErrorFeedback{TopK{.fraction = 0.01}}, 2) < 3.8);
  CHECK(multiple(Uncompressed{}, 2) < 4.8);
}

/// Ranks change their models in ten calls, and then only average. Returns how far the estimates are
/// from the mean before the flush, and after it.
template <class T, class C>
std::array<double, 2> distances(const C& compressor, int calls, bool as_list) {
  constexpr int ranks = 3;
  const Buffers<T> changes = gaussian<T>(ranks, large, 0.1);
  std::array<double, 2> worst{};
  const auto measure = [&](const std::vector<T>& x, double& most) {
    for (std::size_t i = 0; i < large; i += 7) {
      const double mean = 10 * (double{changes[0][i]} + changes[1][i] + changes[2][i]) / ranks;
      if (const double distance = std::abs(x[i] - mean); !(distance <= most)) most = distance;
    }
  };
  simulate(ranks, fast_links(), [&](SimulatedTransport& net) {
    Allreduce gossip{compressor, Gossip{}, net};
    const std::vector<T>& change = changes[static_cast<std::size_t>(net.rank())];
    std::vector<T> x(large);
    const std::span all{x};
    const std::array list{all.first(5), all.subspan(5, 70'000), all.first(0), all.subspan(70'005)};
    for (int call = 0; call < calls; ++call) {
      for (std::size_t i = 0; call < 10 && i < large; i += 7) x[i] += change[i];
      REQUIRE((as_list ? gossip.mean(list) : gossip.mean(x)).weight >= 0.25);
      net.sleep(0.01 + 0.001 * net.rank());
    }
    measure(x, worst[0]);
    as_list ? gossip.flush(list) : gossip.flush(x);
    measure(x, worst[1]);
  });
  return worst;
}

TEST_CASE("The estimates of a large model converge, and its total is conserved") {
  const auto [before, after] = distances<float>(BlockQuantizer{.bits = 4}, 70, false);
  CHECK(before < 1e-4);
  CHECK(after < 1e-5);
  CHECK(distances<float>(Uncompressed{}, 12, true)[1] < 1e-5);
  CHECK(distances<double>(TopK{.fraction = 0.1}, 12, true)[1] < 1e-13);
}

TEST_CASE("A large model gives the host's bits on a device, and its input is left alone") {
  const auto run = [](bool on_device) {
    return by_simulated_rank(2, fast_links(), [&](SimulatedTransport& net) {
      Allreduce gossip{BlockQuantizer{}, Gossip{}, net};
      std::vector<float> input = ramp(net.rank(), large);
      std::vector<float> output(large);
      const Mirror<float> from{DeviceSpace{}, input};
      const Mirror<float> to{DeviceSpace{}, output};
      for (int call = 0; call < 2; ++call) {
        on_device ? gossip.mean(from.view(), to.view()) : gossip.mean(input, output);
        gossip.flush();
      }
      if (on_device) from.fetch(), to.fetch();
      CHECK(same_bits(input, ramp(net.rank(), large)));
      return output;
    });
  };
  CHECK(std::ranges::equal(run(true), run(false), same_bits<float>));
}

}  // namespace
}  // namespace qcomm::test
