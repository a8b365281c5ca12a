#pragma once

#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/engine/pairwise.hpp>
#include <type_traits>
#include <utility>

namespace qcomm {

/// Sends part r of the input to rank r, and joins what arrives, in rank order, in the output. Each
/// part is encoded once and goes straight to its rank, so there is no reducer; the part that stays
/// is copied exactly. The buffers must not overlap. In all else it is like `Allreduce`.
template <class C, class T, class Instance = detail::FollowBuffer>
class AllToAll : public detail::Collective<C, T, Instance> {
  using Base = detail::Collective<C, T, Instance>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  AllToAll(C compressor, T transport, Instance instance = {})
      : Base{std::move(compressor), "AllToAll", std::move(transport), std::move(instance)},
        pairs_{this->rank(), this->ranks()} {
    detail::refuse_allreduce_only<C, void>();
    this->validate_for(Operation::copy, pairs_.plan());
  }

  /// With equal parts, as in `MPI_Alltoall`. It throws what a call of `Allreduce` throws.
  template <class In, class Out>
  Outcome exchange(In&& input, Out&& output, const CallOptions& options = {}) {
    return exchange(input, {}, output, {}, options);
  }

  /// With a count for each rank, as in `MPI_Alltoallv` with the parts side by side. If a sender and
  /// its receiver disagree on a count, every rank throws `Mismatch`.
  template <class Input, class Output>
  Outcome exchange(Input&& in, const detail::Counts& send_counts, Output&& out,
                   const detail::Counts& receive_counts, const CallOptions& options = {}) {
    using In = std::remove_reference_t<Input>;
    using Out = std::remove_reference_t<Output>;
    if constexpr (Base::template accepts<In, Out>()) {
      const auto input = detail::BufferTraits<In>::open(in);
      const auto output = detail::BufferTraits<Out>::open(out);
      const detail::Signature signature{.action = "exchange",
                                        .shape = detail::without_slowest(options.shape)};
      return this->template run<Out>(
          {.signature = signature, .input = input.values, .output = output.values}, options,
          [&](auto& job) {
            detail::check_pair(input, output, options.shape, nullptr);
            sent_.assign(send_counts, this->ranks(), input.values.size(), "input");
            received_.assign(receive_counts, this->ranks(), output.values.size(), "output");
            const int own = this->rank();
            job.own = {sent_.count(own), sent_.start(own), received_.start(own)};
            job.pairs = {sent_.counts(), received_.counts()};
            job.plan = &pairs_.plan();
            job.parts = pairs_.parts(sent_, received_);
          });
    } else {
      return {};
    }
  }

 private:
  detail::Pairwise pairs_;
  detail::Split sent_;
  detail::Split received_;
};

}  // namespace qcomm
