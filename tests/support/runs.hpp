#pragma once

#include <string>
#include <vector>

#include "support/inputs.hpp"
#include "support/targets.hpp"

namespace qcomm::test {

/// One call: what each rank passes to it.
template <class T>
struct Step {
  Operation operation = Operation::sum;
  Buffers<T> inputs;
};

/// A stack on some ranks of a target.
struct Setup {
  Stack stack{};
  Group group{};
  const Target* target = &host_target();

  [[nodiscard]] std::string describe() const;
};

/// Makes the calls in order on one collective, and returns the result of each. Throws
/// `std::logic_error` if ranks end with different bits or anything beside a buffer is written, so
/// every test that calls it checks both. T is float or double.
template <class T>
std::vector<std::vector<T>> run_steps(const Setup& setup, const std::vector<Step<T>>& steps);

template <class T>
std::vector<T> run_step(const Setup& setup, Operation operation, const Buffers<T>& inputs) {
  return run_steps<T>(setup, {{operation, inputs}}).front();
}

}  // namespace qcomm::test
