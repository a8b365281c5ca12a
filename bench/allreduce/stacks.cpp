// Only this file, footprint.cpp and reducers.cpp include qcomm, and so are slow to compile.

#include <memory>
#include <utility>
#include <variant>

#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <qcomm/transports/mpi.hpp>

#include "allreduce/contender.hpp"
#include "support/compressor_names.hpp"

namespace bench {
namespace {

using AnyReducer = std::variant<qcomm::ScatterReduce, qcomm::Ring, qcomm::Tree>;

struct Stack {
  AnyCompressor compressor;
  AnyReducer reducer;
  qcomm::NativeSum native_sum;
};

AnyReducer take_reducer(Name& name) {
  if (name.take("ring")) return qcomm::Ring{};
  if (name.take("tree")) return qcomm::Tree{};
  return qcomm::ScatterReduce{};
}

qcomm::NativeSum take_native_sum(Name& name) {
  if (name.take("always")) return qcomm::NativeSum::always;
  if (name.take("never")) return qcomm::NativeSum::never;
  return qcomm::NativeSum::automatic;
}

Stack parse_stack(const std::string& text) {
  Name name(text);
  const Stack stack{take_compressor(name), take_reducer(name), take_native_sum(name)};
  name.require_understood();
  return stack;
}

template <class Collective>
Contender as_contender(const std::string& name, Collective collective) {
  const auto shared = std::make_shared<Collective>(std::move(collective));
  return {.name = name,
          .sum = [shared](std::span<const float>, std::span<float> values) { shared->sum(values); },
          .usage =
              [shared] {
                const qcomm::Stats stats = shared->stats();
                return Usage{static_cast<double>(stats.wire_bytes),
                             static_cast<double>(stats.scratch_bytes)};
              },
          .description = shared->describe()};
}

template <class Transport>
Contender assemble(const std::string& name, const Stack& stack, Transport transport) {
  return std::visit(
      [&](const auto& compressor, const auto& reducer) {
        return as_contender(name, qcomm::Allreduce{compressor, reducer, std::move(transport)});
      },
      stack.compressor, stack.reducer);
}

}  // namespace

Contender stack_contender(const std::string& name, std::size_t message_bytes) {
  const Stack stack = parse_stack(name);
  return assemble(
      name, stack,
      qcomm::MpiTransport{MPI_COMM_WORLD,
                          {.message_bytes = message_bytes, .native_sum = stack.native_sum}});
}

void sum_over_threads(const std::string& name, std::vector<std::vector<float>>& values) {
  const Stack stack = parse_stack(name);
  qcomm::testing::run_ranks(
      static_cast<int>(values.size()), [&](const qcomm::ThreadTransport& transport) {
        std::vector<float>& mine = values[static_cast<std::size_t>(transport.rank())];
        assemble(name, stack, transport).sum(mine, mine);
      });
}

}  // namespace bench
