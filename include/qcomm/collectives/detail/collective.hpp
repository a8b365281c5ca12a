#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <qcomm/collectives/detail/job.hpp>
#include <qcomm/collectives/detail/payload.hpp>
#include <qcomm/collectives/detail/session.hpp>
#include <qcomm/collectives/detail/summaries.hpp>
#include <qcomm/collectives/options.hpp>
#include <qcomm/reducers/detail/native_sum.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// What all collectives have in common: the agreement that opens a call, and the run that follows.
template <class C, class T, class Instance>
class Collective {
  static_assert(
      Compressor<C, float> || Compressor<C, double>,
      "A collective's first argument must be a compressor, such as qcomm::BlockQuantizer{}.");
  static_assert(
      Transport<T>,
      "A collective's last policy must be a transport, such as qcomm::MpiTransport{comm}.");

 public:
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

 protected:
  Collective(C compressor, const std::string& schedule, T transport, Instance instance)
      : compressor_{std::move(compressor)},
        stack_{text(compressor_.describe(), " | ", schedule)},
        session_{std::move(transport), std::move(instance)} {}

  [[nodiscard]] int rank() const { return session_.transport().rank(); }
  [[nodiscard]] int ranks() const { return session_.transport().size(); }

  void validate_for(Operation operation, const Plan& plan) const {
    validate(compressor_, call(operation, plan, {}));
  }

  /// Whether the stack can read `In` and write `Out`. If not, it says why.
  template <class In, class Out>
  static constexpr bool accepts() {
    static_assert(
        OutputBuffer<Out>,
        "qcomm writes to a vector, span or Kokkos::View of float or double that is not const.");
    if constexpr (OutputBuffer<Out>) {
      constexpr bool alike = requires { requires std::is_same_v<ValueOf<In>, ValueOf<Out>>; };
      static_assert(
          alike, "The input must be a vector, span or Kokkos::View of the output's element type.");
      using Space = SpaceOf<Out>;
      constexpr bool moved =
          !StreamTransport<T> || std::is_same_v<Space, typename DefaultSpaceOf<T>::Type>;
      static_assert(moved,
                    "This transport moves device memory only: pass a device View, or use "
                    "MpiTransport for host memory.");
      if constexpr (alike && moved)
        return can_work_on<C, Instance, Out>() && can_work_on<C, Space, In>();
    }
    return false;
  }

  /// Runs a job whose output is an `Out`. What `prepare(job)` throws is thrown on every rank.
  template <class Out, class Prepare>
  Outcome run(Job<ValueOf<Out>> job, const CallOptions& options, const Prepare& prepare) {
    using Space = SpaceOf<Out>;
    using Value = ValueOf<Out>;
    const StandardFloatEnvironment environment;
    Workspace<Space>& work = session_.template enter<Space>();
    auto link = session_.link(work);
    job.shape = options.shape;
    job.signature.stack = &stack_;
    job.signature.type = type_name<Value>();
    job.signature.slot = options.slot;
    job.signature.number = number_;
    // A user's host codec need not launch through Kokkos, and on a stream only the transport's
    // fence has a timeout: in both cases, earlier work must be complete before a summary.
    if (!Backend<Space>::is_device || (StreamTransport<T> && SummarizingCompressor<C, Value>)) {
      session_.communicate([&] { link.complete(); });
    }
    // Whatever goes wrong on this rank alone is told to the others, or they would wait for it.
    std::string fault;
    Ballot ballot;
    try {
      prepare(job);
      ballot = bid(job, work);
    } catch (const std::exception& error) {
      fault = text(job.signature.action, ": ", error.what());
    }
    ballot = session_.agree(
        link, job.signature, fault, ballot,
        [&](Ballot& into, const Ballot& from) { merge_summaries<Value>(compressor_, into, from); });
    if (ballot.imbalance != 0) explain_imbalance(link, job.signature, job.pairs);
    Outcome outcome{.contributors = job.contributors != 0 ? job.contributors : ranks()};
    session_.communicate([&] {
      outcome.bound = execute(job, ballot, work, link);
      link.complete();
    });
    ++number_;
    ++session_.stats().calls;
    return outcome;
  }

 private:
  template <class X>
  using SpaceOf = SpaceFor<Instance, typename BufferTraits<X>::Space>;

  [[nodiscard]] Call call(Operation operation, const Plan& plan, const Shape& shape) const {
    return {operation, rank(), ranks(), plan.depth, number_, shape};
  }

  template <class Space, class Value>
  Ballot bid(const Job<Value>& job, Workspace<Space>& work) {
    work.check(job.input.data());
    if (job.output.data() != job.input.data()) work.check(job.output.data());
    const Stopwatch stopwatch{session_.stats().codec_seconds};
    Ballot ballot;
    ballot.imbalance = job.pairs.imbalance(rank());
    ballot.message_bytes = session_.template message_bytes<Space>(Pipeline::most_slots(*job.plan));
    ballot.up_to = receives_up_to<Space>(session_.transport()) ? 1 : 0;
    summarize<C, Value>(compressor_, work, job.input, ballot);
    // Making a codec here also finds, in time, any setting that does not suit this call's plan.
    const auto codec =
        make_codec<Value>(compressor_, call(job.operation, *job.plan, job.shape), ballot);
    if constexpr (SummableCodec<std::remove_const_t<decltype(codec)>> &&
                  LinkFor<T, Space>::can_sum) {
      const std::size_t bytes = codec.max_bytes(job.input.size());
      const bool is_allreduce = job.operation != Operation::copy && job.parts.empty();
      const bool whole_words = bytes % 4 == 0 && codec.max_bytes(codec.unit()) % 4 == 0;
      const bool possible = is_allreduce && whole_words && codec.adds_as_words();
      ballot.native_sum = possible && session_.transport().prefers_sum(bytes) ? 1 : 0;
    }
    return ballot;
  }

  [[noreturn]] void explain_imbalance(Link& link, const Signature& signature,
                                      const PairCounts& pairs) {
    std::string difference;
    session_.communicate(
        [&] { difference = session_.memory().counts.find_difference(link, pairs); });
    try {
      session_.agree(link, signature, difference, {}, [](Ballot&, const Ballot&) {});
    } catch (const InvalidArgument& error) {
      throw Mismatch(text("ranks must agree on their counts, but on ", error.what()));
    }
    throw Mismatch("ranks must agree on their counts");
  }

  /// Returns the bound that the codec guarantees.
  template <class Space, class Value>
  std::optional<double> execute(const Job<Value>& job, const Ballot& ballot, Workspace<Space>& work,
                                Link& link) {
    const Call agreed = call(job.operation, *job.plan, job.shape);
    auto codec = make_codec<Value>(compressor_, agreed, ballot);
    const std::optional<double> bound = bound_of(codec);
    const Value* const own = job.input.data() + job.own.input;
    if (Value* const place = job.output.data() + job.own.output; place != own) {
      Backend<Space>::copy(work.space, place, own, job.own.count * sizeof(Value));
    }
    if (ranks() == 1 || (job.parts.empty() && job.input.empty())) return bound;

    const Plan* plan = job.plan;
    std::span<const Part> parts = job.parts;
    if constexpr (requires { codec.goes_straight_to_owner(); }) {
      if (codec.goes_straight_to_owner()) plan = &straighten(*plan, parts);
    }
    CodecPayload payload{std::move(codec), job.input, job.output, agreed, *plan, work,
                         session_.stats()};
    const Chunks chunks{payload, ballot.native_sum != 0 ? 1 : plan->routes.size(),
                        ballot.message_bytes, parts};
    payload.prepare(chunks.length());
    if (ballot.native_sum != 0) {
      sum_natively(chunks, payload, link);
    } else {
      session_.memory().pipeline.run(*plan, chunks, payload, link, ballot.up_to != 0);
    }
    return bound;
  }

  /// `ScatterReduce` in place of `plan`, with `parts` in its order.
  const Plan& straighten(const Plan& plan, std::span<const Part>& parts) {
    if (!straight_) {
      const Flow flow = plan.routes.front().spreads ? Flow::up_and_down : Flow::up;
      straight_ = std::make_unique<Plan>(ScatterReduce{}, rank(), ranks(), ranks(), flow);
    }
    straight_parts_.resize(parts.size());
    for (std::size_t shard = 0; shard < parts.size(); ++shard) {
      straight_parts_[static_cast<std::size_t>(plan.routes[shard].owner)] = parts[shard];
    }
    parts = straight_parts_;
    return *straight_;
  }

  C compressor_;
  StackName stack_;
  std::unique_ptr<Plan> straight_;
  std::vector<Part> straight_parts_;
  Session<T, Instance> session_;
  std::uint64_t number_ = 0;
};

template <class R>
std::string describe_reducer(const R& reducer) {
  static_assert(
      Reducer<R>,
      "A collective's second argument must be a reducer, such as qcomm::ScatterReduce{}.");
  return reducer.describe();
}

}  // namespace qcomm::detail
