// AllGather, Broadcast and AllToAll with every compressor. `play` also checks that nothing but the
// output is written.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "support/catch.hpp"
#include "support/rounds.hpp"
#include "support/theory.hpp"

namespace qcomm::test {
namespace {

using R = Rounds<float>;

template <class T>
Buffers<T> originals(const Round<T>& round) {
  Buffers<T> all;
  for (const WorkItem<T>& turn : round) all.push_back(turn.original);
  return all;
}

/// NaN if there is one.
template <class T>
Wide largest_error(const std::vector<T>& values, const std::vector<T>& original) {
  Wide largest = 0;
  for (std::size_t i = 0; i < original.size() && !std::isnan(largest); ++i) {
    largest = std::max(std::abs(Wide{values.at(i)} - original[i]), largest);
  }
  return largest;
}

/// A second encoding on the way would make a random compressor's bits depend on the reducer.
template <class T>
void check_moves(const AnyCompressor& compressor, const std::vector<Round<T>>& rounds) {
  std::vector<std::vector<Played<T>>> first;
  Group group{.ranks = static_cast<int>(rounds.front().size())};
  for (const Stack& stack : with_all_reducers({compressor})) {
    const Setup setup{stack, group};
    group.message_bytes *= 3;
    INFO(setup.describe());
    const auto played = Rounds<T>::play(setup, rounds);
    if (first.empty()) first = played;
    for (std::size_t call = 0; call < rounds.size(); ++call) {
      CAPTURE(call);
      REQUIRE(same_bits(Rounds<T>::joined(played[call]), Rounds<T>::joined(first[call])));
    }
  }
  for (std::size_t call = 0; call < rounds.size(); ++call) {
    const Kind kind = rounds[call].front().request.kind;
    const bool shared = kind != Kind::all_to_all;
    const Wide worst = worst_move(
        compressor, shared ? Buffers<T>{rounds[call].front().original} : originals(rounds[call]));
    for (std::size_t rank = 0; rank < rounds[call].size(); ++rank) {
      CAPTURE(Stack{compressor}.describe(), group.ranks, call, rank);
      const Played<T>& own = first[call][rank];
      REQUIRE(largest_error(own.output, rounds[call][rank].original) <= worst);
      REQUIRE(own.outcome.contributors == (kind == Kind::broadcast ? 1 : group.ranks));
      if (shared) REQUIRE(same_bits(own.output, first[call].front().output));
    }
  }
}

/// Part `[from][to]` has `count(from, to)` values.
template <class T, class Count>
Round<T> exchange_of(int ranks, const Count& count) {
  std::vector<Buffers<T>> parts;
  for (int from = 0; from < ranks; ++from) {
    std::vector<int> counts;
    counts.reserve(static_cast<std::size_t>(ranks));
    for (int to = 0; to < ranks; ++to) counts.push_back(count(from, to));
    parts.push_back(of_lengths<T>(counts, 100 * parts.size()));
  }
  return Rounds<T>::all_to_all(parts);
}

template <class T>
std::vector<Round<T>> varied_rounds(int ranks, int scale) {
  std::vector<Round<T>> rounds;
  const auto length = static_cast<std::size_t>(scale);
  for (const Placing placing : {Placing::apart, Placing::in_place}) {
    rounds.push_back(Rounds<T>::all_gather(gaussian<T>(ranks, length), placing));
    const int shift = placing == Placing::apart ? 0 : 1;
    rounds.push_back(
        Rounds<T>::all_gather(of_lengths<T>(uneven_counts(ranks, scale, shift)), placing));
  }
  rounds.push_back(Rounds<T>::all_gather(gaussian<T>(ranks, 0)));
  rounds.push_back(Rounds<T>::broadcast({}, ranks, 0));
  rounds.push_back(exchange_of<T>(ranks, [](int, int) { return 0; }));
  for (int root = 0; root < ranks; ++root) {
    rounds.push_back(Rounds<T>::broadcast(of_lengths<T>({scale + root})[0], ranks, root));
  }
  rounds.push_back(exchange_of<T>(ranks, [&](int, int) { return scale; }));
  rounds.push_back(
      exchange_of<T>(ranks, [&](int from, int to) { return (from + 2 * to) % 4 * scale / 2; }));
  return rounds;
}

TEST_CASE("Values that only move are encoded once, whatever the reducer") {
  const auto rounds = varied_rounds<float>(5, 301);
  for (const AnyCompressor& compressor : all_compressors()) check_moves(compressor, rounds);
}

TEST_CASE("Doubles move among any number of ranks") {
  const auto rounds = varied_rounds<double>(GENERATE(1, 2, 3, 8), 131);
  for (const AnyCompressor& compressor : typical_compressors()) check_moves(compressor, rounds);
}

TEST_CASE("Parts of several of ErrorBounded's units move") {
  check_moves(ErrorBounded{.relative = 1e-3},
              std::vector{R::all_gather(of_lengths<float>({100001, 0, 32768})),
                          R::broadcast(of_lengths<float>({170000})[0], 3, 1),
                          exchange_of<float>(3, [](int from, int) { return 35000 * from; })});
}

TEST_CASE("A rank may send and get nothing, and the next call completes") {
  // A batch of 3 rows over four ranks leaves the last without any.
  const std::vector<int> widths{12, 20, 100, 0};
  const auto count = [&](int from, int to) {
    return to < 3 ? widths[static_cast<std::size_t>(from)] : 0;
  };
  const std::vector rounds{exchange_of<float>(4, count),
                           exchange_of<float>(4, [&](int from, int to) { return count(to, from); }),
                           exchange_of<float>(4, [](int, int) { return 7; })};
  REQUIRE(rounds[0][3].request.input.count + rounds[0][3].request.output.count == 0);
  for (const AnyCompressor& compressor : typical_compressors()) check_moves(compressor, rounds);
}

TEST_CASE("The part of an exchange that stays is exact, and no two others share their draws") {
  const std::vector<float> part = gaussian<float>(1, 256)[0];
  const auto round = R::all_to_all(std::vector(3, Buffers<float>(3, part)));
  for (const AnyCompressor& compressor :
       std::vector<AnyCompressor>{BlockQuantizer{}, GlobalQsgd{}}) {
    const std::vector<float> all = R::joined(R::play({{compressor}, {.ranks = 3}}, {round})[0]);
    Buffers<float> seen{part};
    for (std::ptrdiff_t pair = 0; pair < 9; ++pair) {
      CAPTURE(Stack{compressor}.describe(), pair);
      const std::vector<float> got(all.begin() + pair * 256, all.begin() + (pair + 1) * 256);
      if (pair % 4 == 0) {
        CHECK(same_bits(got, part));
      } else {
        CHECK(std::ranges::find(seen, got) == seen.end());
        seen.push_back(got);
      }
    }
  }
}

/// Each of three ranks' values goes to all, by each collective.
template <class T>
std::vector<Round<T>> each_way(const Buffers<T>& inputs) {
  const Round<T> gather = Rounds<T>::all_gather(inputs);
  return {gather, Rounds<T>::broadcast(gather[0].original, 3, 2),
          Rounds<T>::all_to_all({{3, inputs[0]}, {3, inputs[1]}, {3, inputs[2]}})};
}

TEST_CASE("NaN arrives as NaN, and Inf as no finite value") {
  auto inputs = gaussian<float>(3, 300);
  inputs[0][7] = std::numeric_limits<float>::quiet_NaN();
  inputs[2][299] = -std::numeric_limits<float>::infinity();
  const auto rounds = each_way(inputs);
  for (const AnyCompressor& compressor : all_compressors()) {
    const Setup setup{{compressor, Ring{}}, {.ranks = 3}};
    INFO(setup.describe());
    for (const auto& played : R::play(setup, rounds)) {
      for (const Played<float>& own : played) {
        REQUIRE(std::isnan(own.output[7]));
        REQUIRE(!std::isfinite(own.output[899]));
      }
    }
  }
}

TEMPLATE_TEST_CASE("Each kind of bound holds for values that move", "", float, double) {
  using T = TestType;
  const Effort effort = GENERATE(Effort::fast, Effort::compact, Effort::smallest);
  constexpr double fill = 1e20;
  auto inputs = gaussian<T>(3, 2000);
  for (T& value : inputs[1]) value *= 10;  // The range is not each sender's own.
  inputs[0][0] = 0;
  inputs[0][1] = -std::numeric_limits<T>::quiet_NaN();
  inputs[1][2] = std::numeric_limits<T>::infinity();
  inputs[2][3] = static_cast<T>(fill);
  const Wide range = allowed_error(ErrorBounded{.relative = 1, .fill = fill}, inputs);
  const auto rounds = each_way(inputs);
  const std::vector<T>& original = rounds[0][0].original;
  for (ErrorBounded bounded : std::vector<ErrorBounded>{
           {.absolute = 0.01}, {.relative = 1e-3}, {.pointwise = 0.01}, {.psnr = 60}}) {
    bounded.effort = effort;
    bounded.fill = fill;
    INFO(bounded.describe());
    for (const auto& played : Rounds<T>::play({{bounded, Ring{}}, {.ranks = 3}}, rounds)) {
      for (const Played<T>& own : played) {
        REQUIRE(own.outcome.bound.has_value() == !bounded.pointwise);
        const Wide bound = own.outcome.bound.value_or(0);
        if (bounded.absolute || bounded.relative) {
          CHECK(bound <= allowed_error(bounded, inputs));
          CHECK(bound >= 0.999L * allowed_error(bounded, inputs));
        }
        Wide squares = 0;
        std::size_t ordinary = 0;
        std::size_t wrong = 0;
        for (std::size_t i = 0; i < original.size(); ++i) {
          const T x = original[i];
          if (!std::isfinite(x) || x == 0 || x == static_cast<T>(fill)) {
            if (!same_bits<T>({own.output[i]}, {x})) ++wrong;
            continue;
          }
          const Wide error = std::abs(Wide{own.output[i]} - x);
          if (!(error <= bound + Wide{bounded.pointwise.value_or(0)} * std::abs(x))) ++wrong;
          squares += error * error;
          ++ordinary;
        }
        CHECK(wrong == 0);
        CHECK(squares > 0);
        if (bounded.psnr) CHECK(std::sqrt(squares / ordinary) <= range / 1000);
      }
    }
  }
}

TEST_CASE("Every collective gives the host's bits on a device") {
  const auto rounds = one_of_each(3, 700);
  for (const Stack& stack : with_all_reducers(device_compressors())) {
    const auto expected = R::play({stack, {.ranks = 3, .message_bytes = 0}}, rounds);
    for (const Target& target : device_targets()) {
      const Setup setup{stack, {.ranks = 3}, &target};
      const auto played = R::play(setup, rounds);
      for (std::size_t call = 0; call < rounds.size(); ++call) {
        CAPTURE(setup.describe(), call);
        REQUIRE(same_bits(R::joined(played[call]), R::joined(expected[call])));
      }
    }
  }
}

}  // namespace
}  // namespace qcomm::test
