#pragma once

#include <optional>
#include <qcomm/collectives/all_gather.hpp>
#include <qcomm/collectives/all_to_all.hpp>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/collectives/broadcast.hpp>
#include <qcomm/collectives/reduce_scatter.hpp>
#include <utility>
#include <vector>

#include "support/any_collectives.hpp"

namespace qcomm::test {

/// What the implementations of `AnyCollectives` share: it turns a request into a call.
template <class C, class Transport, class Instance = detail::FollowBuffer>
class CollectiveSet {
 public:
  CollectiveSet(C compressor, AnyReducer reducer, Transport transport, Instance instance = {})
      : compressor_{std::move(compressor)},
        reducer_{std::move(reducer)},
        transport_{std::move(transport)},
        instance_{std::move(instance)} {}

  template <class Buffer>
  Outcome perform(const Request& request, const Buffer& input, const Buffer& output) {
    const bool sums = request.operation == Operation::sum;
    const detail::Counts counts = if_given(request.counts);
    const CallOptions& options = request.options;
    switch (request.kind) {
      case Kind::allreduce:
        return sums ? made(allreduce_).sum(output, options)
                    : made(allreduce_).mean(output, options);
      case Kind::reduce_scatter:
        return sums ? made(scatter_).sum(input, output, counts, options)
                    : made(scatter_).mean(input, output, counts, options);
      case Kind::all_gather: return made(gather_).gather(input, output, counts, options);
      case Kind::broadcast: return made(broadcast_).broadcast(output, request.root, options);
      case Kind::all_to_all: break;
    }
    if (!all_to_all_) all_to_all_.emplace(compressor_, transport_, instance_);
    if (!counts.is_given()) return all_to_all_->exchange(input, output, options);
    return all_to_all_->exchange(input, counts, output, if_given(request.receive_counts), options);
  }

 private:
  static detail::Counts if_given(const std::vector<int>& counts) {
    return counts.empty() ? detail::Counts{} : detail::Counts{counts};
  }

  template <class Collective>
  Collective& made(std::optional<Collective>& held) {
    return held ? *held : held.emplace(compressor_, reducer_, transport_, instance_);
  }

  C compressor_;
  AnyReducer reducer_;
  Transport transport_;
  Instance instance_;
  std::optional<Allreduce<C, AnyReducer, Transport, Instance>> allreduce_;
  std::optional<ReduceScatter<C, AnyReducer, Transport, Instance>> scatter_;
  std::optional<AllGather<C, AnyReducer, Transport, Instance>> gather_;
  std::optional<Broadcast<C, AnyReducer, Transport, Instance>> broadcast_;
  std::optional<AllToAll<C, Transport, Instance>> all_to_all_;
};

}  // namespace qcomm::test
