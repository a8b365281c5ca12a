// Every collective takes every form of call. Each form must give the bits of a blocking call on one
// buffer of floats, which the other tests check against exact results.

#include <bit>
#include <functional>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/any_collectives.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Floats = std::vector<float>;
using Compressor = qcomm::AnyCompressor;

constexpr int ranks = 3;
constexpr std::size_t part = 700;

/// One collective of each kind. `Broadcast` has one buffer, and takes the output.
struct Collectives {
  Collectives(const std::string& stack, const ThreadTransport& transport)
      : allreduce{Compressor{stack}, Ring{}, transport},
        scatter{Compressor{stack}, Ring{}, transport},
        gather{Compressor{stack}, Ring{}, transport},
        broadcast{Compressor{stack}, Tree{}, transport},
        all_to_all{Compressor{stack}, transport} {}

  template <class In, class Out>
  Outcome call(Kind kind, In& input, Out& output) {
    if (kind == Kind::allreduce) return allreduce.mean(input, output);
    if (kind == Kind::reduce_scatter) return scatter.mean(input, output);
    if (kind == Kind::all_gather) return gather.gather(input, output);
    if (kind == Kind::all_to_all) return all_to_all.exchange(input, output);
    return broadcast.broadcast(output, 1);
  }

  template <class In, class Out>
  qcomm::Request start(Kind kind, In& input, Out& output) {
    if (kind == Kind::allreduce) return allreduce.start_mean(input, output);
    if (kind == Kind::reduce_scatter) return scatter.start_mean(input, output);
    if (kind == Kind::all_gather) return gather.start_gather(input, output);
    if (kind == Kind::all_to_all) return all_to_all.start_exchange(input, output);
    return broadcast.start_broadcast(output, 1);
  }

  Allreduce<Compressor, Ring, ThreadTransport> allreduce;
  ReduceScatter<Compressor, Ring, ThreadTransport> scatter;
  AllGather<Compressor, Ring, ThreadTransport> gather;
  Broadcast<Compressor, Tree, ThreadTransport> broadcast;
  AllToAll<Compressor, ThreadTransport> all_to_all;
};

BFloat16 narrow(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return {static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

float widen(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

template <class From, class Convert>
auto converted(const std::vector<From>& values, const Convert& convert) {
  std::vector<decltype(convert(values[0]))> result(values.size());
  std::ranges::transform(values, result.begin(), convert);
  return result;
}

/// Normal values that a `BFloat16` holds exactly.
Floats values_of(int rank, std::size_t count, std::uint64_t seed) {
  return converted(gaussian<float>(ranks, count, 1, seed)[static_cast<std::size_t>(rank)],
                   [](float value) { return widen(narrow(value)); });
}

/// Four tensors, one of them empty, that are cut elsewhere than the ranks' parts.
std::vector<std::span<float>> as_list(Floats& values) {
  const std::span all{values};
  return {all.first(5), all.subspan(5, 0), all.subspan(5, 333), all.subspan(338)};
}

/// Makes a call with this input and output.
using Form = std::function<void(Collectives&, Kind, Floats&, Floats&)>;

void blocking(Collectives& collectives, Kind kind, Floats& input, Floats& output) {
  collectives.call(kind, input, output);
}

/// Each rank's outputs of two calls, so that state and the calls' numbers count too.
std::vector<Floats> outputs_of(const std::string& stack, Kind kind, const Form& form) {
  return by_rank(ranks, [&](const ThreadTransport& transport) {
    Collectives collectives{stack, transport};
    Floats all;
    for (const std::uint64_t seed : {1U, 3U}) {
      Floats input =
          values_of(transport.rank(), kind == Kind::all_gather ? part : ranks * part, seed);
      Floats output =
          values_of(transport.rank(), kind == Kind::reduce_scatter ? part : ranks * part, seed + 1);
      form(collectives, kind, input, output);
      all.insert(all.end(), output.begin(), output.end());
    }
    return all;
  });
}

void check_form(const Form& form, const Form& reference = blocking) {
  for (const Kind kind : {Kind::allreduce, Kind::reduce_scatter, Kind::all_gather, Kind::broadcast,
                          Kind::all_to_all}) {
    for (const char* stack :
         {"none", "block(4)", "qsgd(8)", "bounded(relative=0.01)", "ef+hadamard(64)+topk(0.3)"}) {
      CAPTURE(kind, stack);
      CHECK(std::ranges::equal(outputs_of(stack, kind, form), outputs_of(stack, kind, reference),
                               same_bits<float>));
    }
  }
}

TEST_CASE("A started call of any collective works on a copy, and writes only in wait") {
  check_form([](Collectives& collectives, Kind kind, Floats& input, Floats& output) {
    qcomm::Request request = collectives.start(kind, input, output);
    input = Floats{};
    std::ranges::fill(output, 7.0F);
    while (!request.test()) std::this_thread::yield();
    if (output != Floats(output.size(), 7)) throw std::logic_error{"it wrote before wait"};
    request.wait();
  });
}

TEST_CASE("A list's results do not depend on how the output is cut, or on whether it is started") {
  check_form(
      [](Collectives& collectives, Kind kind, Floats& input, Floats& output) {
        auto inputs = as_list(input);
        auto outputs = as_list(output);
        collectives.call(kind, inputs, outputs);
      },
      [](Collectives& collectives, Kind kind, Floats& input, Floats& output) {
        auto inputs = as_list(input);
        auto outputs = as_list(output);
        (kind == Kind::broadcast ? collectives.start(kind, inputs, outputs)
                                 : collectives.start(kind, inputs, output))
            .wait();
      });
}

TEST_CASE("A list with a shape counts as one buffer") {
  const std::string stack = GENERATE("block(4)", "qsgd(8)", "ef+hadamard(64)+topk(0.3)", "lowrank");
  const auto results = by_rank(ranks, [&](const ThreadTransport& transport) {
    Floats whole = values_of(transport.rank(), part, 1);
    Floats listed = whole;
    const CallOptions options{.shape = {20, part / 20}};
    Allreduce{Compressor{stack}, Ring{}, transport}.mean(whole, options);
    Allreduce{Compressor{stack}, Ring{}, transport}.mean(as_list(listed), options);
    return std::pair{whole, listed};
  });
  CHECK(same_bits(results[0].first, results[0].second));
}

TEST_CASE("16-bit floats are worked on as floats in any collective, and rounded once") {
  check_form(
      [](Collectives& collectives, Kind kind, Floats& input, Floats& output) {
        const auto inputs = converted(input, narrow);
        auto outputs = converted(output, narrow);
        collectives.call(kind, inputs, outputs);
        output = converted(outputs, widen);
      },
      [](Collectives& collectives, Kind kind, Floats& input, Floats& output) {
        collectives.call(kind, input, output);
        output = converted(converted(output, narrow), widen);
      });
}

TEST_CASE("The bound of 16-bit floats that only move covers their rounding") {
  const auto excesses = by_rank(ranks, [](const ThreadTransport& transport) {
    const Floats sent = values_of(1, part, 1);
    auto values = converted(sent, narrow);
    const Outcome outcome = Collectives{"bounded(0.005)", transport}.broadcast.broadcast(values, 1);
    double excess = -HUGE_VAL;
    for (std::size_t i = 0; i < part; ++i) {
      excess =
          std::max(excess, double{std::abs(widen(values[i]) - sent[i])} - outcome.bound.value());
    }
    return excess;
  });
  CHECK(std::ranges::max(excesses) <= 0);
}

TEST_CASE("The largest fp16 values stay finite when they only move, and Inf stays Inf") {
  const auto results = by_rank(ranks, [](const ThreadTransport& transport) {
    std::vector<Float16> values{{0x7bff}, {0xfbff}, {0x7c00}};  // 65504, -65504 and Inf.
    Collectives{"bounded(1000)", transport}.broadcast.broadcast(values, 1);  // 65504 becomes 66000.
    return converted(values, [](Float16 value) { return int{value.bits}; });
  });
  for (const auto& bits : results) CHECK(bits == std::vector{0x7bff, 0xfbff, 0x7c00});
}

TEST_CASE("A call with two buffers leaves its input as it is") {
  check_form([](Collectives& collectives, Kind kind, Floats& input, Floats& output) {
    const Floats before = input;
    collectives.call(kind, input, output);
    if (!same_bits(input, before)) throw std::logic_error{"the input has changed"};
  });
}

TEST_CASE("An allreduce with two buffers gives the bits of one in place") {
  const std::string stack =
      GENERATE("none", "block(4)", "qsgd(8)", "bounded(0.01)", "ef+hadamard+signs", "lowrank");
  CAPTURE(stack);
  const auto in_place = [](Collectives& collectives, Kind /*kind*/, Floats& input, Floats& output) {
    collectives.allreduce.mean(output = input);
  };
  const auto run = [&](const Form& form) {
    return by_rank(ranks, [&](const ThreadTransport& transport) {
      Collectives collectives{"none", transport};
      collectives.allreduce = Allreduce{Compressor{stack}, Ring{}, transport};
      Floats input = values_of(transport.rank(), 5000, 1);
      Floats output(input.size());
      form(collectives, Kind::allreduce, input, output);
      return output;
    });
  };
  CHECK(std::ranges::equal(run(blocking), run(in_place), same_bits<float>));
}

TEST_CASE("One rank's bad buffers are refused on every rank, and the collective goes on") {
  const bool is_started = GENERATE(false, true);
  const bool overlaps = GENERATE(false, true);
  const Kind kind = GENERATE(Kind::allreduce, Kind::all_to_all);
  CAPTURE(is_started, overlaps, kind);
  const auto errors = by_rank(ranks, [&](const ThreadTransport& transport) {
    Collectives collectives{"none", transport};
    Floats memory(12, 1);
    std::span input = std::span{memory}.first(6);
    std::span good = std::span{memory}.last(6);
    std::span bad = overlaps ? std::span{memory}.subspan(1, 6) : good.first(5);
    std::string error = thrown_by([&] {
      std::span output = transport.rank() == 1 ? bad : good;
      if (is_started) {
        collectives.start(kind, input, output).wait();
      } else {
        collectives.call(kind, input, output);
      }
    });
    if (memory != Floats(12, 1)) error = "a buffer has changed";
    collectives.call(kind, input, good);
    return error;
  });
  for (const std::string& error : errors) {
    CHECK_THAT(error, contains("InvalidArgument") && contains(overlaps ? "overlap" : " 5"));
  }
}

TEST_CASE("A fill value of 16-bit floats must be one of them, and no other value becomes it") {
  const auto results = by_rank(2, [](const ThreadTransport& transport) {
    // 0xc47a is -1000, and the numbers around it are 4 apart.
    const std::vector<BFloat16> given{{0xc479}, {0xc47a}, {0xc47b}};
    std::vector<BFloat16> values = given;
    Broadcast inexact{ErrorBounded{.absolute = 1, .fill = -9999}, ScatterReduce{}, transport};
    std::string faults = thrown_by([&] { inexact.broadcast(values, 0); });
    for (double bound = 2; bound < 30; ++bound) {
      Broadcast exact{ErrorBounded{.absolute = bound, .fill = -1000}, ScatterReduce{}, transport};
      exact.broadcast(values = given, 0);
      for (std::size_t i = 0; i < 3; ++i)
        faults += (widen(values[i]) == -1000) != (i == 1) ? "!" : "";
    }
    return faults;
  });
  for (const std::string& faults : results) {
    CHECK_THAT(faults, contains("cannot hold"));
    CHECK(faults.find('!') == std::string::npos);
  }
}

}  // namespace
}  // namespace qcomm::test
