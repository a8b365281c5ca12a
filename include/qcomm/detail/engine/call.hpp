#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/detail/engine/engine.hpp>
#include <qcomm/detail/engine/first_batch.hpp>
#include <qcomm/detail/engine/payload.hpp>
#include <qcomm/detail/engine/small_call.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <span>
#include <string>

namespace qcomm::detail {

struct Levels;

template <class T, class Space>
class PipelineCall;

/// A collective's policies, for values of `T` on `Space`.
template <class T, class Space>
struct Binding {
  Backing<Space> backing;
  CompressorView<T, Space> compressor;

  /// These three are null if the compressor has a codec and the input is no list, so that such a
  /// file need not compile them.
  void (*validate)(const Engine&, const Call&) = nullptr;
  void (*check_stages)(PipelineCall<T, Space>&, Proposal&) = nullptr;
  std::optional<double> (*run_stages)(PipelineCall<T, Space>&, const Proposal&) = nullptr;

  CompressorView<T, Space> within{};  ///< The compressor within the groups of `levels`.
  const Levels* levels = nullptr;
};

/// One call of a collective whose reducer waits for every rank: the ranks agree, and then the
/// pipeline runs the job's plan.
template <class T, class Space>
class PipelineCall {
 public:
  using View = CompressorView<T, Space>;

  PipelineCall(Engine& owner, const Binding<T, Space>& policies, Job& given)
      : engine{owner}, binding{policies}, job{given}, work{owner.enter(policies.backing)} {}

  Outcome run(std::span<const T> input, std::span<T> output) {
    const StandardFloatEnvironment environment;
    const View& compressor = binding.compressor;
    job.signature.number = engine.number;
    if (compressor.is_staged() || binding.levels != nullptr) sign_shapes();

    // Earlier work must be complete before the host reads values. A user's host codec need not
    // launch through Kokkos, and on a stream only the transport's fence has a timeout.
    if (!Backend<Space>::is_device) {
      engine.communicate([&] { link.complete(); });
    } else if (is_staged || compressor.summarizes()) {
      engine.communicate([&] { link.clear_stream(); });
    }

    // An error on this rank alone is sent to the others, which would otherwise wait for it.
    Proposal proposal;
    job.attempt([&] { propose(job.has_input ? input : std::span<const T>{}, output, proposal); });
    const Window own_window = proposal.window;
    proposal = engine.agree(link, job.signature, job.fault, proposal,
                            [&](SummaryBytes& into, const SummaryBytes& from) {
                              if (!is_staged) compressor.merge_summaries(into, from);
                            });
    if (proposal.has_first_batch) proposal.window = own_window;  // Each shard is one chunk in it.
    if (proposal.imbalance != 0) job.explain_imbalance(engine, link, job);

    Outcome outcome{.contributors = job.contributors != 0 ? job.contributors : engine.ranks};
    engine.all_receive_up_to = engine.all_receive_up_to || proposal.up_to;
    if (is_staged) {
      outcome.bound = binding.run_stages(*this, proposal);
    } else {
      engine.communicate([&] {
        if constexpr (!Backend<Space>::is_device) {
          if (proposal.has_input) {
            place_own(whole);
            outcome.bound =
                SmallCall<T, Space>{engine, work, job, whole}.finish(compressor, proposal);
            return;
          }
        }
        outcome.bound = run_round<CodecPayload<T, Space>>(compressor, whole, proposal);
        link.complete();
      });
    }
    engine.stats.raw_bytes +=
        sizeof(T) * Pipeline::plain_values(*job.plan, input.size(), job.parts);
    ++engine.number;
    ++engine.stats.calls;
    return outcome;
  }

  /// Adds to this rank's proposal what the compressor needs of the other ranks. With `reserves` it
  /// also allocates the round's memory, while a failure can still be told to them.
  void propose_for(const View& compressor, const Round<T>& round, Proposal& proposal,
                   bool reserves) const {
    if (compressor.summarizes()) {
      const Stopwatch stopwatch{engine.stats.codec_seconds};
      proposal.summary = compressor.summarize(work.space, round.input, work.summary_scratch());
    }
    // Making a codec here also finds, in time, any setting that does not suit this call's plan.
    compressor.with_codec(work.space, round.call, proposal.summary, [&](const CodecView<T>& codec) {
      const bool is_allreduce = round.call.operation != Operation::copy && round.parts.empty();
      // Errors are tracked at each merge, so a sum without merges would round them differently.
      if (codec.adds_as_words && is_allreduce && round.errors == nullptr) {
        const std::size_t bytes = codec.max_bytes(round.input.size());
        const bool whole_words = bytes % 4 == 0 && codec.max_bytes(codec.unit) % 4 == 0;
        proposal.native_sum = whole_words && link.prefers_sum(bytes);
      }
      if (!reserves || is_idle(round)) return;
      CodecPayload<T, Space> payload{codec, round, work};
      if constexpr (!Backend<Space>::is_device) {
        if (codec.deterministic && !codec.goes_straight_to_owner)
          return attach(codec, payload, proposal);
      }
      reserve(payload, round, proposal);
    });
  }

  /// Runs a round on which the ranks have agreed, and returns the bound that the codec guarantees.
  template <class RoundPayload>
  std::optional<double> run_round(const View& compressor, Round<T> round,
                                  const Proposal& proposal) {
    std::optional<double> bound;
    const auto run_with = [&](const CodecView<T>& codec) {
      bound = codec.bound;
      if (is_idle(round)) {
        // A rank that is alone in its group still meets the ranks of the other groups.
        if (proposal.is_cold && round.is_level) allocate_on_all([] {});
        return place_own(round);
      }
      const bool changes_plan = codec.goes_straight_to_owner && !round.is_level;
      RoundPayload payload{codec, round, work};
      std::optional<Chunks> chunks;
      const auto prepare = [&] {
        if (changes_plan) straighten(round);
        chunks = reserve(payload, round, proposal);
      };
      proposal.is_cold || (changes_plan && !is_staged) ? allocate_on_all(prepare) : prepare();
      place_own(round);
      use_link([&] {
        if (proposal.native_sum) return compressor.table->sum_natively(*chunks, payload, link);
        CallMemory& memory = engine.memory();
        if (proposal.has_first_batch) receive_first_batch(memory.pipeline, memory.fold);
        memory.pipeline.run(*round.plan, *chunks, payload, link, proposal.has_first_batch);
      });
    };
    const SentValues<T> sent = compressor.summarizes() ? sent_in(round) : SentValues<T>{};
    compressor.with_codec(work.space, round.call, proposal.summary, sent, run_with);
    return bound;
  }

  /// Collective. Runs `step`. If that runs out of memory on any rank while no message is in flight,
  /// all ranks throw a `Refusal`: here, or at the next such meeting within their own `step`.
  void allocate_on_all(FunctionRef<void()> step) {
    std::string fault;
    try {
      step();
    } catch (const std::exception& error) {
      if (is_using_link_ || !is_out_of_memory(error)) throw;
      engine.warm_calls.clear();
      fault = text(job.signature.action, ": ", error.what());
    }
    use_link([&] { engine.merge_or_refuse(link, job.signature, fault, {}); });
  }

  void use_link(FunctionRef<void()> step) {
    is_using_link_ = true;
    step();
    is_using_link_ = false;
  }

  void place_own(const Round<T>& round) const {
    const T* const own = round.input.data() + round.own.input;
    if (T* const place = round.output.data() + round.own.output; place != own) {
      Backend<Space>::copy(work.space, place, own, round.own.count * sizeof(T));
    }
  }

  [[nodiscard]] Shape staged_shape() const {
    return job.shape.dimensions() != 0 ? job.shape : job.view_shape;
  }

  Engine& engine;
  const Binding<T, Space>& binding;
  Job& job;
  Workspace<Space>& work;
  Link& link = *work.link;
  Round<T> whole;  ///< The job as one round.
  /// Whether the call goes through an `Exchange`, which runs adaptors and keeps tensors apart.
  const bool is_staged = binding.compressor.is_staged() || binding.levels != nullptr ||
                         (job.by_tensor && engine.ranks > 1);

 private:
  static bool is_idle(const Round<T>& round) {
    return round.call.ranks == 1 || (round.parts.empty() && round.input.empty());
  }

  /// Adaptors see the shapes of Views, so the ranks must agree on them.
  void sign_shapes() {
    if (job.view_shape.dimensions() != 0)
      job.signature.shape = job.signature.components == 2 ? job.complex_shape : staged_shape();
    if (!job.by_tensor || !job.parts.empty()) return;
    for (std::size_t t = 0; t < job.input.tensors.size(); ++t) {
      const Shape& shape = job.input.tensors[t].shape;
      for (std::size_t d = 0; d < shape.dimensions(); ++d)
        job.signature.shapes = hash_combine(job.signature.shapes + t, shape.extent(d));
    }
  }

  Chunks reserve(CodecPayload<T, Space>& payload, const Round<T>& round,
                 const Proposal& proposal) const {
    const Chunks chunks{payload, proposal.native_sum ? 1 : round.plan->routes.size(),
                        proposal.window, round.parts, proposal.up_to};
    payload.prepare(chunks.length());
    if (proposal.native_sum) {
      link.reserve(chunks.lag() * chunks.stride());
    } else {
      engine.memory().pipeline.reserve(*round.plan, chunks, link);
    }
    return chunks;
  }

  /// Attaches to the proposal the whole input or the first batch, if one of them fits.
  void attach(const CodecView<T>& codec, CodecPayload<T, Space>& payload,
              Proposal& proposal) const {
    proposal.has_input = SmallCall<T, Space>{engine, work, job, whole}.attach(codec);
    const bool is_copy = job.operation == Operation::copy;
    // Another rank may still need the pipeline. That is usual only where inputs differ in length.
    if (proposal.has_input && !is_copy) {
      proposal.is_cold = true;
      return;
    }
    const Chunks chunks = reserve(payload, whole, proposal);
    // In a gather or a broadcast, the first batch writes to the owner's output.
    if (proposal.has_input || proposal.native_sum || binding.compressor.summarizes() ||
        (is_copy && job.pairs.sent.empty()) || !engine.all_receive_up_to || !link.exchanges_up_to())
      return;
    CallMemory& memory = engine.memory();
    proposal.has_first_batch = attach_first_batch<Proposal>(memory.pipeline, memory.fold,
                                                            *whole.plan, chunks, payload, link);
  }

  void propose(std::span<const T> input, std::span<T> output, Proposal& proposal) {
    work.check(input.data(), input.size());
    if (output.data() != input.data() || input.empty()) work.check(output.data(), output.size());
    Call call{job.operation, engine.rank, engine.ranks, job.plan->depth, engine.number, job.shape};
    if (binding.levels == nullptr) call.field = job.field_for(binding.compressor);
    whole = {call, job.plan, input, output, job.parts, job.own};
    if (job.is_whole && engine.ranks == 1) whole.own = {input.size()};

    proposal.imbalance = job.pairs.imbalance(engine.rank);
    proposal.window = link.window(Pipeline::slots_for_a_batch(*job.plan));
    proposal.up_to = link.receives_up_to();
    if (!is_staged) return propose_for(binding.compressor, whole, proposal, true);
    binding.check_stages(*this, proposal);
  }

  /// The parts that a rank sends lie side by side, but for its own in an all-to-all, which is only
  /// copied.
  [[nodiscard]] SentValues<T> sent_in(const Round<T>& round) const {
    if (round.call.operation != Operation::copy || is_idle(round)) return {};
    const bool keeps_own = !job.pairs.sent.empty();
    SentValues<T> sent{.scratch = work.summary_scratch(), .covers_summary = !keeps_own};
    for (std::size_t p = 0; p < round.parts.size(); ++p) {
      const Part& part = round.parts[p];
      if (part.count == 0 || !round.plan->routes[p].merges) continue;
      const std::span<const T> values = round.input.subspan(part.input, part.count);
      std::span<const T>& side = sent.parts[keeps_own && part.input >= job.own.input ? 1 : 0];
      side = side.empty()
                 ? values
                 : std::span{std::min(side.data(), values.data()), side.size() + values.size()};
    }
    return sent;
  }

  /// Replaces the round's plan with that of `ScatterReduce`, and reorders the parts to match.
  __attribute__((cold)) void straighten(Round<T>& round) const {
    CallMemory& memory = engine.memory();
    const Plan& plan = *round.plan;
    if (memory.straight.routes.empty()) {
      const Flow flow = plan.routes.front().spreads ? Flow::up_and_down : Flow::up;
      memory.straight = Plan{ScatterReduce{}, engine.rank, engine.ranks, engine.ranks, flow};
    }
    memory.straight_parts.resize(round.parts.size());
    for (std::size_t shard = 0; shard < round.parts.size(); ++shard) {
      memory.straight_parts[static_cast<std::size_t>(plan.routes[shard].owner)] =
          round.parts[shard];
    }
    round.parts = memory.straight_parts;
    round.plan = &memory.straight;
  }

  bool is_using_link_ = false;
};

/// A blocking call that works in the caller's own buffers.
template <class T, class Space>
Outcome call_directly(Engine& engine, const Binding<T, Space>& binding, const Action& action,
                      const Operand& input, const Operand& output) {
  const auto lock = engine.take_transport();
  Job& job = engine.job;
  job.open(engine.stack, action, input, output);
  return PipelineCall<T, Space>{engine, binding, job}.run(
      {static_cast<const T*>(job.input.whole.data), job.input.count()},
      {static_cast<T*>(job.output.whole.data), job.output.count()});
}

}  // namespace qcomm::detail
