#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <qcomm/detail/engine/call_memory.hpp>
#include <qcomm/detail/engine/payload.hpp>
#include <qcomm/detail/engine/summaries.hpp>
#include <qcomm/detail/protocols/native_sum.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <type_traits>
#include <utility>

namespace qcomm::detail {

/// Runs rounds on one space. It does not know the transport's type, so it is compiled once for all.
template <class Space>
struct Executor {
  Workspace<Space>* work;
  Link* link;
  CallMemory* memory;

  /// Adds what the compressor needs of the other ranks to this rank's proposal.
  template <class C, class T>
  void bid(const C& compressor, const Round<T>& round, Proposal& proposal) const {
    const Stopwatch stopwatch{link->stats().codec_seconds};
    summarize<C, T>(compressor, *work, round.input, proposal);
    // Making a codec here also finds, in time, any setting that does not suit this call's plan.
    const auto codec = make_codec<T>(compressor, round.call, proposal);
    if constexpr (SummableCodec<std::remove_const_t<decltype(codec)>>) {
      const std::size_t bytes = codec.max_bytes(round.input.size());
      const bool is_allreduce = round.call.operation != Operation::copy && round.parts.empty();
      const bool whole_words = bytes % 4 == 0 && codec.max_bytes(codec.unit()) % 4 == 0;
      // Errors are tracked at each merge, so a sum without merges would round them differently.
      const bool possible =
          is_allreduce && whole_words && round.errors == nullptr && codec.adds_as_words();
      proposal.native_sum = possible && link->prefers_sum(bytes) ? 1 : 0;
    }
  }

  /// Returns the bound that the codec guarantees.
  template <class C, class T>
  std::optional<double> execute(const C& compressor, Round<T> round,
                                const Proposal& proposal) const {
    auto codec = make_codec<T>(compressor, round.call, proposal);
    const std::optional<double> bound = bound_of(codec);
    place_own(round);
    if (round.call.ranks == 1 || (round.parts.empty() && round.input.empty())) return bound;
    if constexpr (requires { codec.goes_straight_to_owner(); }) {
      if (codec.goes_straight_to_owner() && !round.is_level) straighten(round);
    }
    CodecPayload payload{std::move(codec), round, *work, link->stats()};
    const Chunks chunks{payload, proposal.native_sum != 0 ? 1 : round.plan->routes.size(),
                        proposal.message_bytes, round.parts};
    payload.prepare(chunks.length());
    if (proposal.native_sum != 0) {
      sum_natively(chunks, payload, *link);
    } else {
      memory->pipeline.run(*round.plan, chunks, payload, *link, proposal.up_to != 0);
    }
    return bound;
  }

  /// A round within a call on which the ranks have agreed. They exchange proposals again only if it
  /// needs that.
  template <class C, class T>
  std::optional<double> run(const C& compressor, const Round<T>& round, Proposal proposal) const {
    using Made = decltype(make_codec<T>(compressor, round.call, proposal));
    if constexpr (SummarizingCompressor<C, T> || SummableCodec<Made>) {
      bid(compressor, round, proposal);
      proposal =
          memory->agreement.merge(*link, proposal, [&](Proposal& into, const Proposal& from) {
            merge_summaries<T>(compressor, into, from);
          });
    }
    const std::optional<double> bound = execute(compressor, round, proposal);
    link->complete();
    return bound;
  }

  template <class T>
  void place_own(const Round<T>& round) const {
    const T* const own = round.input.data() + round.own.input;
    if (T* const place = round.output.data() + round.own.output; place != own) {
      Backend<Space>::copy(work->space, place, own, round.own.count * sizeof(T));
    }
  }

 private:
  /// Puts `ScatterReduce` in the place of the plan, with the parts in its order.
  template <class T>
  void straighten(Round<T>& round) const {
    const Plan& plan = *round.plan;
    if (!memory->straight) {
      const Flow flow = plan.routes.front().spreads ? Flow::up_and_down : Flow::up;
      memory->straight =
          std::make_unique<Plan>(ScatterReduce{}, link->rank(), link->size(), link->size(), flow);
    }
    memory->straight_parts.resize(round.parts.size());
    for (std::size_t shard = 0; shard < round.parts.size(); ++shard) {
      memory->straight_parts[static_cast<std::size_t>(plan.routes[shard].owner)] =
          round.parts[shard];
    }
    round.parts = memory->straight_parts;
    round.plan = memory->straight.get();
  }
};

}  // namespace qcomm::detail
