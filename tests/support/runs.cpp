#include "support/runs.hpp"

#include <algorithm>
#include <cstddef>
#include <stdexcept>

namespace qcomm::test {
namespace {

// More than a tile, and odd, so that buffers are aligned to no more than their element.
constexpr std::ptrdiff_t margin = 131;

// Small enough for half precision, and large enough to spoil a scale if it is read.
constexpr double guard = -12345.678;

template <class T>
std::vector<T> reduce_between_guards(AnyAllreduce& allreduce, Operation operation,
                                     const std::vector<T>& input) {
  std::vector<T> memory(input.size() + 2 * margin, static_cast<T>(guard));
  std::copy(input.begin(), input.end(), memory.begin() + margin);
  allreduce.reduce(operation, std::span{memory}, margin);
  const auto is_guard = [](T value) { return value == static_cast<T>(guard); };
  if (!std::all_of(memory.begin(), memory.begin() + margin, is_guard) ||
      !std::all_of(memory.end() - margin, memory.end(), is_guard)) {
    throw std::logic_error{"memory beside a buffer of " + std::to_string(input.size()) +
                           " values was written"};
  }
  return {memory.begin() + margin, memory.end() - margin};
}

}  // namespace

std::string Setup::describe() const {
  return stack.describe() + " on " + std::to_string(group.ranks) + " ranks, " + target->name;
}

template <class T>
std::vector<std::vector<T>> run_steps(const Setup& setup, const std::vector<Step<T>>& steps) {
  std::vector<std::vector<std::vector<T>>> results(static_cast<std::size_t>(setup.group.ranks));
  setup.target->run(setup.stack, setup.group, [&](int rank, AnyAllreduce& allreduce) {
    const auto own = static_cast<std::size_t>(rank);
    for (const Step<T>& step : steps) {
      results[own].push_back(reduce_between_guards(allreduce, step.operation, step.inputs.at(own)));
    }
  });
  for (std::size_t rank = 1; rank < results.size(); ++rank) {
    for (std::size_t step = 0; step < steps.size(); ++step) {
      if (same_bits(results[rank][step], results[0][step])) continue;
      throw std::logic_error{"ranks 0 and " + std::to_string(rank) +
                             " hold different bits after call " + std::to_string(step) + " of " +
                             setup.describe()};
    }
  }
  return results.front();
}

template std::vector<std::vector<float>> run_steps(const Setup&, const std::vector<Step<float>>&);
template std::vector<std::vector<double>> run_steps(const Setup&, const std::vector<Step<double>>&);

}  // namespace qcomm::test
