#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/collectives/options.hpp>
#include <span>
#include <vector>

#include "support/any_transport.hpp"
#include "support/stack.hpp"

namespace qcomm::test {

enum class Kind { allreduce, reduce_scatter, all_gather, broadcast, all_to_all };

/// Where a buffer lies in a rank's memory.
struct Region {
  std::size_t first = 0;
  std::size_t count = 0;
};

/// One rank's arguments to one call. A collective with one buffer takes `output`.
struct Request {
  Kind kind = Kind::allreduce;
  Operation operation = Operation::copy;
  Region input{};
  Region output{};
  std::vector<int> counts{};  ///< Without them, the parts are equal.
  std::vector<int> receive_counts{};
  int root = 0;
  CallOptions options{};
};

/// Every collective of one stack, each constructed by its first call. An implementation for a
/// device copies all of `memory` there and back, even if the call throws.
struct AnyCollectives {
  virtual ~AnyCollectives() = default;
  virtual Outcome perform(const Request& request, std::span<float> memory) = 0;
  virtual Outcome perform(const Request& request, std::span<double> memory) = 0;
};

/// They work in place on the caller's host memory.
std::unique_ptr<AnyCollectives> host_collectives(const Stack& stack, const AnyTransport& transport);

}  // namespace qcomm::test
