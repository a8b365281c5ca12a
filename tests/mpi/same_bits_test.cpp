// MPI gives the bits that threads give, so the conformance tests speak for it too.

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <qcomm/transports/mpi.hpp>
#include <span>
#include <vector>

#include "collectives/fixtures.hpp"
#include "mpi/world.hpp"
#include "support/any_allreduce.hpp"
#include "support/catch.hpp"
#include "support/rounds.hpp"

namespace qcomm::test {
namespace {

template <class T>
std::vector<Step<T>> some_steps(std::size_t longest) {
  const int ranks = size_of();
  return {{Operation::sum, gaussian<T>(ranks, 1)},
          {Operation::mean, gaussian<T>(ranks, longest)},
          {Operation::sum, gaussian<T>(ranks, 0)},
          {Operation::sum, gaussian<T>(ranks, 777)}};
}

/// Each rank computes the reference for itself, so a failure needs no further message.
template <class T>
void check_against_threads(const Stack& stack, const std::vector<AnyTransport>& transports,
                           const std::vector<Step<T>>& steps) {
  const auto expected = run_steps(Setup{stack, {.ranks = size_of(), .message_bytes = 0}}, steps);
  for (std::size_t t = 0; t < transports.size(); ++t) {
    AnyAllreduce allreduce{stack, transports[t]};
    for (std::size_t call = 0; call < steps.size(); ++call) {
      CAPTURE(stack.describe(), t, call);
      std::vector<T> values = steps[call].inputs[static_cast<std::size_t>(rank_in())];
      allreduce.reduce(steps[call].operation, std::span{values});
      CHECK(same_bits(values, expected[call]));
    }
  }
}

/// Counts the uses of MPI's own allreduce.
struct WatchedTransport : MpiTransport {
  WatchedTransport(NativeSum choice, int& counter)
      : MpiTransport{MPI_COMM_WORLD,
                     {.timeout = patience, .message_bytes = 4096, .native_sum = choice}},
        sums{&counter} {}

  void post_sum(std::span<std::uint32_t> words) {
    ++*sums;
    MpiTransport::post_sum(words);
  }

  int* sums;
};

}  // namespace

TEST_CASE("Every stack gives the same bits as over threads") {
  const MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  const auto floats = some_steps<float>(3001);
  for (const Stack& stack : with_all_reducers(all_compressors())) {
    check_against_threads(stack, {transport}, floats);
  }
  const auto doubles = some_steps<double>(20001);
  for (const AnyCompressor& compressor : typical_compressors()) {
    check_against_threads({compressor, Tree{}}, {transport}, doubles);
  }
}

TEST_CASE("The other collectives give the same bits as over threads") {
  using R = Rounds<float>;
  const MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience, .message_bytes = 8192}};
  const auto rounds = one_of_each(size_of(), 3001);
  const auto own = static_cast<std::size_t>(rank_in());
  WorkItem<float> bad = rounds.back()[own];
  bad.expects_refusal = true;
  if (own == 0) bad.request.counts = {-1};
  for (const Stack& stack : with_all_reducers(typical_compressors())) {
    const auto expected = R::play({stack, {.ranks = size_of(), .message_bytes = 0}}, rounds);
    const auto collectives = host_collectives(stack, transport);
    CHECK_THAT(R::play(*collectives, bad).refusal, contains("InvalidArgument: rank 0: "));
    for (std::size_t call = 0; call < rounds.size(); ++call) {
      CAPTURE(stack.describe(), call);
      CHECK(same_bits(R::play(*collectives, rounds[call][own]).output, expected[call][own].output));
    }
  }
}

TEST_CASE("Ranks may ask for different message sizes, small or beyond the eager limit") {
  const auto own = static_cast<std::size_t>(rank_in()) + 1;
  const std::vector<AnyTransport> transports{
      MpiTransport{MPI_COMM_WORLD, {.timeout = patience, .message_bytes = own * 3000}},
      MpiTransport{MPI_COMM_WORLD, {.timeout = patience, .message_bytes = own << 20}}};
  const std::vector<Step<float>> steps{{Operation::sum, gaussian<float>(size_of(), 200003)}};
  for (const Stack& stack : with_all_reducers({Uncompressed{}, BlockQuantizer{}})) {
    check_against_threads(stack, transports, steps);
  }
}

TEST_CASE("MPI's own allreduce changes no bit, and is used only if every rank wants it") {
  const NativeSum mixed = rank_in() == 0 ? NativeSum::never : NativeSum::always;
  const auto steps = some_steps<float>(20001);
  int wanted = 0;
  int unwanted = 0;
  const std::vector<AnyTransport> transports{WatchedTransport{NativeSum::always, wanted},
                                             WatchedTransport{NativeSum::never, unwanted},
                                             WatchedTransport{mixed, unwanted}};
  for (const int bits : {4, 8, 16}) {
    for (const Dithering dithering : {Dithering::linear, Dithering::exponential}) {
      wanted = 0;
      check_against_threads({GlobalQsgd{.bits = bits, .dithering = dithering}}, transports, steps);
      CHECK((wanted > 0) == (dithering == Dithering::linear && size_of() > 1));
    }
  }
  CHECK(unwanted == 0);
}

}  // namespace qcomm::test
