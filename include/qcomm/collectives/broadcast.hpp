#pragma once

#include <map>
#include <qcomm/detail/engine/collective.hpp>
#include <utility>

namespace qcomm {

/// Gives every rank the root's buffer. It is encoded once and passed down the reducer's tree. All
/// ranks get the same bits, so the root's own values become the decoded ones. In all else it is
/// like `Allreduce`.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class Broadcast : public detail::Collective<C, T, Instance> {
  using Base = detail::Collective<C, T, Instance>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  Broadcast(C compressor, const R& reducer, T transport, Instance instance = {})
      : Base{std::move(compressor), detail::describe_reducer(reducer), std::move(transport),
             std::move(instance)},
        reducer_{detail::place(reducer, this->transport())} {
    detail::refuse_allreduce_only<C, R>();
    this->validate_for(Operation::copy, plan_for(0));
  }

  /// Like `MPI_Bcast`. All ranks must name the same `root`, and pass buffers of the same length and
  /// layout. It throws what a call of `Allreduce` throws.
  template <class Buffer>
  Outcome broadcast(Buffer&& x, int root, const CallOptions& options = {}) {
    using X = std::remove_reference_t<Buffer>;
    if constexpr (Base::template accepts<X, X>()) {
      const auto buffer = detail::BufferTraits<X>::open(x);
      const detail::Signature signature{.action = "broadcast",
                                        .count = buffer.values.size(),
                                        .arrangement = buffer.arrangement,
                                        .shape = options.shape,
                                        .root = root};
      const detail::Part whole{.count = buffer.values.size()};
      return this->template run<X>(
          {.signature = signature, .output = buffer.values, .contributors = 1}, options,
          [&](auto& job) {
            detail::check_buffer(buffer, options.shape);
            if (root == this->rank()) job.input = buffer.values;
            job.plan = &plan_for(root);
            job.parts = {&whole, 1};
          });
    } else {
      return {};
    }
  }

 private:
  const detail::Plan& plan_for(int root) {
    if (root < 0 || root >= this->ranks()) {
      throw InvalidArgument(detail::text("the root is ", root, "; use 0 to ", this->ranks() - 1));
    }
    if (const auto known = plans_.find(root); known != plans_.end()) return known->second;
    return plans_.emplace(root, detail::plan_from_root(reducer_, this->rank(), this->ranks(), root))
        .first->second;
  }

  detail::Placed<R> reducer_;
  std::map<int, detail::Plan> plans_;
};

}  // namespace qcomm
