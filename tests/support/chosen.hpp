#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <qcomm/collectives/options.hpp>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/stats.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/any_transport.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {

/// A `qcomm::AnyAllreduce`, through which the tests share one instantiation of every stack.
struct Chosen {
  virtual ~Chosen() = default;
  virtual Outcome reduce(Operation operation, std::vector<float>& values,
                         const CallOptions& options) = 0;
  virtual Outcome reduce(Operation operation, std::vector<double>& values,
                         const CallOptions& options) = 0;
  [[nodiscard]] virtual std::vector<std::byte> save() const = 0;
  virtual void load(const std::vector<std::byte>& bytes) = 0;
  virtual void reset(int slot) = 0;
  [[nodiscard]] virtual Stats stats() const = 0;
  [[nodiscard]] virtual std::string describe() const = 0;
};

/// A device takes float only.
enum class Where { host, device, nccl };

std::unique_ptr<Chosen> choose(const std::string& stack, const AnyTransport& transport,
                               Where where = Where::host);

/// Calls the body on a thread for each rank.
void run_chosen(const std::string& stack, int ranks,
                const std::function<void(std::size_t rank, Chosen&)>& body,
                Where where = Where::host);

/// The result of each call in turn. Throws unless all ranks have the same bits.
template <class T>
Buffers<T> results_of(const std::string& stack, Operation operation,
                      const std::vector<Buffers<T>>& calls, const CallOptions& options = {},
                      Where where = Where::host) {
  std::vector<Buffers<T>> results(calls.front().size());
  run_chosen(
      stack, static_cast<int>(results.size()),
      [&](std::size_t rank, Chosen& allreduce) {
        for (const Buffers<T>& inputs : calls) {
          allreduce.reduce(operation, results[rank].emplace_back(inputs[rank]), options);
        }
      },
      where);
  for (const Buffers<T>& other : results) {
    if (!std::ranges::equal(other, results.front(), same_bits<T>)) {
      throw std::logic_error{"the ranks' bits differ with " + stack};
    }
  }
  return results.front();
}

/// One for each way through the stages.
std::vector<std::string> staged_stacks();

}  // namespace qcomm::test
