#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <qcomm/collectives/options.hpp>
#include <qcomm/detail/engine/job.hpp>
#include <qcomm/detail/engine/session.hpp>
#include <qcomm/detail/engine/stage.hpp>
#include <qcomm/detail/engine/worker.hpp>
#include <string>
#include <utility>

namespace qcomm::detail {

/// The agreement that opens a call, and the run that follows. It stays where it is when its
/// collective moves, since a worker may be using it.
template <class C, class T, class Instance>
class Core {
 public:
  Core(C given, const std::string& schedule, T transport, Instance instance)
      : compressor{std::move(given)},
        stack{text(compressor.describe(), " | ", schedule)},
        session{std::move(transport), std::move(instance)} {}

  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  ~Core() {
    if (worker) worker->stop();
  }

  [[nodiscard]] int rank() const { return session.transport().rank(); }
  [[nodiscard]] int ranks() const { return session.transport().size(); }

  [[nodiscard]] Call call(Operation operation, const Plan& plan, const Shape& shape) const {
    return {operation, rank(), ranks(), plan.depth, number, shape};
  }

  /// What `prepare(job)` throws is thrown on every rank.
  template <class Space, class Value>
  Outcome run(Job<Value> job, const CallOptions& options,
              std::type_identity_t<FunctionRef<void(Job<Value>&)>> prepare) {
    const StandardFloatEnvironment environment;
    Workspace<Space>& work = session.template enter<Space>();
    auto link = session.link(work);
    const Executor<Space> executor{&work, &link, &session.memory()};
    job.shape = options.shape;
    sign(job, options);
    // A user's host codec need not launch through Kokkos, and on a stream only the transport's
    // fence has a timeout: in both cases, earlier work must be complete before a summary.
    if (!Backend<Space>::is_device ||
        (StreamTransport<T> && (SummarizingCompressor<C, Value> || StagedCompressor<C>))) {
      session.communicate([&] { link.complete(); });
    }
    // Whatever goes wrong on this rank alone is told to the others, or they would wait for it.
    std::string fault;
    Proposal proposal;
    try {
      prepare(job);
      proposal = bid(job, executor);
    } catch (const std::exception& error) {
      fault = text(job.signature.action, ": ", error.what());
    }
    proposal = session.agree(link, job.signature, fault, proposal,
                             [&](Proposal& into, const Proposal& from) {
                               merge_summaries<Value>(compressor, into, from);
                             });
    if (proposal.imbalance != 0) explain_imbalance(link, job.signature, job.pairs);
    Outcome outcome{.contributors = job.contributors != 0 ? job.contributors : ranks()};
    session.communicate([&] {
      if constexpr (StagedCompressor<C>) {
        outcome.bound = run_stages(job, executor, proposal);
      } else {
        outcome.bound = executor.execute(compressor, round_of(job), proposal);
      }
      link.complete();
    });
    ++number;
    ++session.stats().calls;
    return outcome;
  }

  /// What the caller's thread may read while the worker runs.
  struct Status {
    Stats stats;
    typename Session<T, Instance>::Describer describer;
  };

  [[nodiscard]] Status status() const {
    if (!worker || worker->is_idle()) return status_now();
    const std::scoped_lock lock{mutex_};
    return published_;
  }

  /// Between calls, on the thread that runs them.
  void publish() {
    const std::scoped_lock lock{mutex_};
    published_ = status_now();
  }

  C compressor;
  StackName stack;
  Session<T, Instance> session;
  Slots slots;
  std::uint64_t number = 0;
  std::list<Plan> plans;  ///< Of an allreduce: one for each number of shards seen.
  std::shared_ptr<Worker> worker;

 private:
  [[nodiscard]] Status status_now() const {
    Status now{session.stats(), session.describer()};
    now.stats.scratch_bytes += slots.bytes();
    return now;
  }

  template <class Value>
  [[nodiscard]] static Shape staged_shape(const Job<Value>& job) {
    return job.shape.dimensions() != 0 ? job.shape : job.view_shape;
  }

  template <class Value>
  void sign(Job<Value>& job, const CallOptions& options) const {
    Signature& signature = job.signature;
    signature.stack = &stack;
    if (signature.type.empty()) signature.type = type_name<Value>();
    if (StagedCompressor<C> && job.view_shape.dimensions() != 0)
      signature.shape = staged_shape(job);
    signature.slot = options.slot;
    signature.number = number;
  }

  template <class Value>
  [[nodiscard]] Round<Value> round_of(const Job<Value>& job) const {
    return {call(job.operation, *job.plan, job.shape),
            job.plan,
            job.input,
            job.output,
            job.parts,
            job.own};
  }

  template <class Space, class Value>
  Proposal bid(const Job<Value>& job, const Executor<Space>& executor) {
    executor.work->check(job.input.data());
    if (job.output.data() != job.input.data()) executor.work->check(job.output.data());
    Proposal proposal;
    proposal.imbalance = job.pairs.imbalance(rank());
    proposal.message_bytes = session.template message_bytes<Space>(Pipeline::most_slots(*job.plan));
    proposal.up_to = receives_up_to<Space>(session.transport()) ? 1 : 0;
    const Round<Value> round = round_of(job);
    if constexpr (StagedCompressor<C>) {
      validate(compressor, round.call);
      layout_.value_bytes = sizeof(Value);
      layout_.shape = staged_shape(job);
      layout_.parts.clear();
      each_input(round, [&](const Part& part) { layout_.parts.push_back(part.count); });
      slots.check(job.signature.slot, layout_);
    } else {
      executor.bid(compressor, round, proposal);
    }
    return proposal;
  }

  template <class Space, class Value>
  std::optional<double> run_stages(const Job<Value>& job, const Executor<Space>& executor,
                                   const Proposal& proposal) {
    StageContext<Value, Space> context{executor, round_of(job), proposal};
    if (keeps_state(compressor)) context.slot = &slots.open(job.signature.slot, layout_);
    if (ranks() == 1) {
      executor.place_own(context.round);
      return std::nullopt;
    }
    std::optional<double> bound;
    double seconds = 0;
    {
      const Stopwatch stopwatch{seconds};
      Stage<Value, Space> stage{context, staged_shape(job), job.limit};
      bound = stage.run(compressor);
    }
    session.stats().codec_seconds += seconds - context.round_seconds;
    if (context.rounds == context.further_rounds) {  // The least that a plain allreduce sends.
      const auto all = static_cast<std::size_t>(ranks());
      session.stats().raw_bytes += 2 * (all - 1) * job.input.size_bytes() / all;
    }
    executor.link->complete();
    executor.work->launcher.reset();  // It finds its size now, so that the next call is warm.
    return bound;
  }

  [[noreturn]] void explain_imbalance(Link& link, const Signature& signature,
                                      const PairCounts& pairs) {
    std::string difference;
    session.communicate([&] { difference = session.memory().counts.find_difference(link, pairs); });
    try {
      session.agree(link, signature, difference, {}, [](Proposal&, const Proposal&) {});
    } catch (const InvalidArgument& error) {
      throw Mismatch(text("ranks must agree on their counts, but on ", error.what()));
    }
    throw Mismatch("ranks must agree on their counts");
  }

  SlotLayout layout_;
  mutable std::mutex mutex_;
  Status published_{};
};

}  // namespace qcomm::detail
