#pragma once

#include <cstddef>
#include <list>
#include <qcomm/collectives/detail/checks.hpp>
#include <qcomm/collectives/detail/payload.hpp>
#include <qcomm/collectives/detail/session.hpp>
#include <qcomm/collectives/detail/summaries.hpp>
#include <qcomm/collectives/options.hpp>
#include <qcomm/reducers/detail/native_sum.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace qcomm {

/// Sums or averages a buffer over all ranks, in place, and leaves the same bits on each. Every rank
/// must make the same calls in the same order. One thread may use it at a time.
///
/// A buffer is a vector, a span or a contiguous Kokkos::View, of float or double. Work is ordered
/// on the execution-space instance, if one is given, and is complete when a call returns.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class Allreduce {
  static_assert(
      Compressor<C, float> || Compressor<C, double>,
      "Allreduce's first argument must be a compressor, such as qcomm::BlockQuantizer{}.");
  static_assert(Reducer<R>,
                "Allreduce's second argument must be a reducer, such as qcomm::ScatterReduce{}.");
  static_assert(
      Transport<T>,
      "Allreduce's third argument must be a transport, such as qcomm::MpiTransport{comm}.");

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  Allreduce(C compressor, R reducer, T transport, Instance instance = {})
      : compressor_{std::move(compressor)},
        reducer_{std::move(reducer)},
        session_{std::move(transport), std::move(instance)} {
    const Call first = call(Operation::sum, plan_for(0));
    if constexpr (requires { compressor_.validate(first); }) compressor_.validate(first);
  }

  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, options);
  }

  /// Does not overflow where the result fits.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, options);
  }

  /// Returns once every rank has called it, with nothing in flight.
  void flush() { session_.meet({.stack = &stack_, .action = "flush", .number = number_}); }

  /// Flushes and frees the scratch memory; later calls throw. The destructor does not need it.
  void close() {
    if (session_.is_closed()) return;
    session_.meet({.stack = &stack_, .action = "close", .number = number_});
    session_.close();
  }

  [[nodiscard]] Stats stats() const { return session_.stats(); }

  /// The policies and their settings, and the backend and instruction set of the latest call.
  [[nodiscard]] std::string describe() const { return stack_.name + " | " + session_.describe(); }

 private:
  template <class X>
  Outcome reduce(Operation operation, X& buffer, const CallOptions& options) {
    static_assert(
        detail::ReducibleBuffer<X>,
        "qcomm reduces a vector, span or Kokkos::View of float or double that is not const.");
    if constexpr (detail::ReducibleBuffer<X>) {
      using Traits = detail::BufferTraits<X>;
      using Space =
          typename detail::Session<T, Instance>::template SpaceFor<typename Traits::Space>;
      static_assert(Compressor<C, typename Traits::Value>,
                    "This compressor has no codec for the buffer's element type.");
      if constexpr (detail::check_reach<C, T, Space, typename Traits::Memory>()) {
        reduce_on<Space>(operation, Traits::open(buffer), options);
      }
    }
    ++session_.stats().calls;
    return {.contributors = session_.transport().size()};
  }

  template <class Space, class Value>
  void reduce_on(Operation operation, const detail::Buffer<Value>& buffer,
                 const CallOptions& options) {
    const detail::StandardFloatEnvironment environment;
    detail::Workspace<Space>& work = session_.template enter<Space>();
    auto link = session_.link(work);
    const detail::Signature signature{.stack = &stack_,
                                      .action = operation == Operation::sum ? "sum" : "mean",
                                      .type = sizeof(Value) == 4 ? "float" : "double",
                                      .count = buffer.values.size(),
                                      .arrangement = buffer.arrangement,
                                      .shape = options.shape,
                                      .slot = options.slot,
                                      .number = number_};
    // A user's host codec need not launch through Kokkos, and on a stream only the transport's
    // fence has a timeout: in both cases, earlier work must be complete before a summary.
    if (!detail::Backend<Space>::is_device ||
        (StreamTransport<T> && SummarizingCompressor<C, Value>)) {
      session_.communicate([&] { link.complete(); });
    }
    // Whatever goes wrong on this rank alone is told to the others, or they would wait for it.
    std::string fault;
    detail::Ballot ballot;
    try {
      ballot = bid(buffer, options, work);
    } catch (const std::exception& error) {
      fault = detail::text("cannot ",
                           operation == Operation::sum ? "sum: " : "average: ", error.what());
    }
    ballot = session_.agree(link, signature, fault, ballot,
                            [&](detail::Ballot& into, const detail::Ballot& from) {
                              detail::merge_summaries<Value>(compressor_, into, from);
                            });
    session_.communicate([&] {
      if (link.size() > 1 && signature.count > 0) run(operation, buffer.values, ballot, work, link);
      link.complete();
    });
    ++number_;
  }

  template <class Space, class Value>
  detail::Ballot bid(const detail::Buffer<Value>& buffer, const CallOptions& options,
                     detail::Workspace<Space>& work) {
    detail::check_buffer(buffer, options.shape);
    work.check(buffer.values.data());
    const detail::Plan& plan = plan_for(buffer.values.size());
    const detail::Stopwatch stopwatch{session_.stats().codec_seconds};

    detail::Ballot ballot;
    ballot.message_bytes =
        session_.template message_bytes<Space>(detail::Pipeline::most_slots(plan));
    detail::summarize<C, Value>(compressor_, work, buffer.values, ballot);
    // Making a codec here also finds, in time, any setting that does not suit this call's plan.
    const auto codec = detail::make_codec<Value>(compressor_, call(Operation::sum, plan), ballot);
    if constexpr (SummableCodec<std::remove_const_t<decltype(codec)>> &&
                  detail::LinkFor<T, Space>::can_sum) {
      const std::size_t bytes = codec.max_bytes(buffer.values.size());
      const bool whole_words = bytes % 4 == 0 && codec.max_bytes(codec.unit()) % 4 == 0;
      ballot.native_sum =
          whole_words && codec.adds_as_words() && session_.transport().prefers_sum(bytes) ? 1 : 0;
    }
    return ballot;
  }

  template <class Space, class Value>
  void run(Operation operation, std::span<Value> values, const detail::Ballot& ballot,
           detail::Workspace<Space>& work, detail::Link& link) {
    const detail::Plan& plan = plan_for(values.size());
    const Call agreed = call(operation, plan);
    detail::CodecPayload payload{detail::make_codec<Value>(compressor_, agreed, ballot),
                                 values,
                                 agreed,
                                 plan,
                                 work,
                                 session_.stats()};
    if (ballot.native_sum != 0) return detail::sum_natively(ballot.message_bytes, payload, link);
    const detail::Chunks chunks{payload, plan.routes.size(), ballot.message_bytes};
    payload.prepare(chunks.length());
    session_.memory().pipeline.run(plan, chunks, payload, link);
  }

  [[nodiscard]] Call call(Operation operation, const detail::Plan& plan) const {
    return {operation, plan.rank, session_.transport().size(), plan.depth, number_};
  }

  const detail::Plan& plan_for(std::size_t count) {
    const int ranks = session_.transport().size();
    const int shards = reducer_.shards(ranks, count);
    for (const detail::Plan& plan : plans_) {
      if (std::cmp_equal(plan.routes.size(), shards)) return plan;
    }
    return plans_.emplace_back(reducer_, session_.transport().rank(), ranks, shards);
  }

  C compressor_;
  R reducer_;
  detail::StackName stack_{detail::text(compressor_.describe(), " | ", reducer_.describe())};
  std::list<detail::Plan> plans_;  // One for each number of shards seen.
  detail::Session<T, Instance> session_;
  std::uint64_t number_ = 0;
};

}  // namespace qcomm
