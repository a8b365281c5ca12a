#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/collectives/request.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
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
        reducer_{detail::place(reducer, this->core().transport)} {
    detail::refuse_allreduce_only<R>(this->core().compressor);
    this->validate_for(Operation::copy, plan_for(0));
  }

  /// Like `MPI_Bcast`. All ranks must name the same `root`, and pass buffers of the same length and
  /// element type. It throws what a call of `Allreduce` throws.
  template <class Buffer>
  Outcome broadcast(Buffer&& buffer, int root, const CallOptions& options = {}) {
    return run<Outcome>(buffer, root, options);
  }

  /// Starts a `broadcast` of a copy of the root's buffer, as `Allreduce::start_sum` does. Each
  /// rank's buffer must still exist at the request's `wait`.
  template <class Buffer>
  Request start_broadcast(Buffer&& buffer, int root, const CallOptions& options = {}) {
    return run<Request>(std::forward<Buffer>(buffer), root, options);
  }

  /// Advances the calls that were started, as `Allreduce::progress` does.
  using Base::progress;

 private:
  template <class Result, class Buffer>
  Result run(Buffer&& buffer, int root, const CallOptions& options) {
    return this->template call<Result>(
        {Operation::copy, "broadcast", &options, [&](detail::Job& job) { lay_out(job, root); }},
        buffer, std::forward<Buffer>(buffer));
  }

  void lay_out(detail::Job& job, int root) {
    job.lay_out_whole();
    job.signature.root = root;
    job.has_input = root == this->rank();
    job.contributors = 1;
    job.plan = &plan_for(root);
    job.parts.push_back({.count = job.output.count()});
  }

  const detail::Plan& plan_for(int root) {
    if (root < 0 || root >= this->ranks()) {
      throw InvalidArgument(detail::text("the root is ", root, "; use 0 to ", this->ranks() - 1));
    }
    const detail::Plan*& plan = by_root_[static_cast<std::size_t>(root)];
    if (plan == nullptr) {
      plan = &this->core().plans.emplace_front(
          detail::plan_from_root(reducer_, this->rank(), this->ranks(), root));
    }
    return *plan;
  }

  detail::Placed<R> reducer_;
  detail::PodVector<const detail::Plan*> by_root_ =
      detail::PodVector<const detail::Plan*>(static_cast<std::size_t>(this->ranks()));
};

}  // namespace qcomm
