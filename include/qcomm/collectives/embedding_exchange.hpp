#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <qcomm/collectives/tables.hpp>
#include <qcomm/core/options.hpp>
#include <qcomm/detail/embedding/resume.hpp>
#include <qcomm/detail/embedding/table_digest.hpp>
#include <qcomm/detail/embedding/table_memory.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

/// The all-to-all exchanges of a recommendation model, for embedding tables that each lie on one
/// rank: rows go forward, and gradients backward. Each distinct row goes once to each rank that
/// uses it, and a rank's own tables arrive exactly. Every rank must make the same calls in the same
/// order, with one element type and one execution space.
///
/// Calls throw what those of `Allreduce` throw. A bad argument on any rank throws `InvalidArgument`
/// on all, names its table, and changes no buffer. So does a rank's lack of memory.
template <class T, class Instance = detail::FollowBuffer>
class EmbeddingExchange : detail::Collective<FrequencyAware, T, Instance> {
  using Base = detail::Collective<FrequencyAware, T, Instance>;

  static_assert(Transport<T>,
                "An EmbeddingExchange takes tables, two FrequencyAware settings and a transport.");

 public:
  /// Frequencies are tracked with the `counters` and `half_life` of `forward`. It throws
  /// `InvalidArgument` for unusable tables or settings. Sends nothing.
  EmbeddingExchange(std::vector<Table> tables, const FrequencyAware& forward,
                    const FrequencyAware& backward, T transport, Instance instance = {})
      : Base{forward, detail::text(backward.describe(), detail::exchange_name),
             std::move(transport), std::move(instance)},
        forward_{forward},
        backward_{backward},
        state_{new State(std::move(tables), this->rank(), this->ranks(), counters())},
        table_stats_(state_->tables.size()),
        traffic_(state_->tables.size()) {
    forward.validate({});
    backward.validate({});
  }

  /// Looks up each rank's ids, and fills the outputs. `lookups` is a vector, array or span with a
  /// `Lookup` for each table. Rows are rounded to nearest. Each call counts as one step for
  /// `FrequencyAware::tighten_steps` and `FrequencyAware::half_life`.
  template <class Lookups>
  void forward(const Lookups& lookups, const CallOptions& options = {}) {
    take_turn([&] {
      run_forward(std::span<const std::ranges::range_value_t<Lookups>>{lookups}, options);
    });
  }

  /// Takes the gradient of each table's output in the slot's latest `forward`: a range of vectors,
  /// spans or Views. They are added by id, rounded without bias, and added again by the owners.
  /// Returns a `RowGradients` for each table, which is empty unless this rank owns it, and lasts
  /// until the slot's next `backward` or `reset`. Once eight other slots have had a `backward`
  /// after it, a `forward` in a new slot may take over the slot's memory.
  template <class Gradients>
  [[nodiscard]] auto backward(const Gradients& gradients, const CallOptions& options = {}) {
    using X = std::remove_reference_t<std::ranges::range_reference_t<const Gradients>>;
    static_assert(
        detail::LastingBuffer<std::ranges::range_reference_t<const Gradients>>,
        "backward takes a range of vectors, spans or Views that outlive the loop over it.");
    using Space = detail::SpaceFor<Instance, typename detail::BufferTraits<X>::Space>;
    std::span<const RowGradients<detail::ValueOf<X>>> results;
    take_turn([&] { results = run_backward<detail::ValueOf<X>, Space>(gradients, options); });
    return results;
  }

  using Base::describe;
  using Base::flush;

  /// Checks the factor as `Allreduce::rescale` does. An exchange has no residuals to multiply.
  using Base::rescale;

  /// Frees the slot's batch and its results. Call it on every rank for a `forward` that gets no
  /// `backward`, unless its slot is used again. It sends nothing.
  void reset(detail::Slot slot = {}) {
    if (state().memory && Kokkos::is_initialized()) state_->memory->reset(slot);
  }

  /// Flushes, and frees the scratch memory. Later calls throw `Error`. The destructor does not need
  /// it.
  void close() {
    Base::close();
    if (!state_->memory) return;
    state_->history.park();
    state_->memory.reset();
  }

  /// Returns this rank's frequencies and counts of calls, as `Allreduce::save` does. A batch that
  /// awaits its `backward` is not part of them.
  [[nodiscard]] std::vector<std::byte> save() const {
    detail::SavedState saved{saved_name(), static_cast<std::uint64_t>(this->rank()),
                             static_cast<std::uint64_t>(this->ranks()), this->core().number};
    saved.slots[0].layout.parts.push_back(steps_);
    return state_->history.save(std::move(saved));
  }

  /// Takes what `save` returned, as `Allreduce::load` does, and throws what that throws. The
  /// present state is then kept. Any setting but `counters` may have changed.
  template <class Saved>
  void load(const Saved& bytes) {
    const auto saved = detail::SavedState::read(detail::host_bytes(bytes));
    const detail::SavedTables old{saved, saved_name(), state().tables};
    saved.require_rank(this->rank(), this->ranks());
    if (!old.has_same_owners()) {
      throw InvalidArgument(detail::text(saved.of_other_stack(saved_name()).what(),
                                         "; for other owners, give all ranks' states to load_all"));
    }
    resume(old, {&saved, 1});
  }

  /// Takes a range of what every rank of a run saved at one step, as `Allreduce::load_all` does,
  /// and throws what that throws. The number of ranks and the tables' owners may have changed: each
  /// table's frequencies go to its new owner.
  template <class States>
  void load_all(const States& states) {
    detail::PodVector<std::span<const std::byte>> all;
    for (const auto& bytes : states) all.push_back(detail::host_bytes(bytes));
    const std::vector<detail::SavedState> saved = detail::read_all_ranks(all);
    resume({saved.front(), saved_name(), state().tables}, saved);
  }

  /// Returns what this rank has sent and spent so far, and the memory that it holds.
  [[nodiscard]] Stats stats() const {
    Stats stats = Base::stats();
    if (state_ && state_->memory)
      stats.scratch_bytes += state_->memory->bytes() + state_->history.bytes();
    return stats;
  }

  /// Returns what this rank has sent for one table. It throws `InvalidArgument` if there is no such
  /// table.
  [[nodiscard]] TableStats table_stats(std::size_t table) const {
    if (table >= table_stats_.size()) {
      throw InvalidArgument(detail::text("there is no table ", table, " of ", table_stats_.size()));
    }
    return table_stats_[table];
  }

 private:
  using Traffic = TableStats::Traffic;
  using Way = detail::Way;

  /// An owner must have the memory for requests before it knows their sizes, so they go in small
  /// messages.
  static constexpr std::size_t request_message_bytes = std::size_t{128} << 10;

  template <class Value, class Space>
  struct Shipment {
    detail::OutgoingRows<Value, Space> outgoing;
    std::span<detail::RowTarget<Value>> incoming;
  };

  /// It never moves, since its members know each other by address.
  struct State {
    State(std::vector<Table> given, int rank, int ranks, std::size_t counters)
        : tables{std::move(given), rank, ranks}, byte_exchange{tables}, history{tables, counters} {}

    detail::TableSet tables;
    detail::ByteExchange byte_exchange;
    detail::History history;
    detail::KokkosOwned<detail::AnyTableMemory> memory;
  };

  [[nodiscard]] State& state() const {
    static_cast<void>(this->core());  // It throws after a move.
    return *state_;
  }

  void take_turn(detail::FunctionRef<void()> call) {
    const auto lock = this->core().take_transport();
    const detail::StandardFloatEnvironment environment;
    this->core().fail_if_out_of_memory(call);
  }

  template <class Value, class Space>
  void run_forward(std::span<const Lookup<Value, Space>> lookups, const CallOptions& options) {
    auto& work = enter<Value, Space>();
    auto& launcher = work.launcher;
    detail::History& history = state_->history;
    const detail::Signature signature = sign<Value>("forward", options);
    const detail::Step step = begin_step(forward_, steps_, false);
    typename detail::TableMemory<Value, Space>::Batch* batch = nullptr;
    detail::Messages<detail::RequestHeader> requests;
    const detail::Proposal proposal = on_every_rank(work, signature, [&] {
      launcher.reset();
      batch = &memory<Value>(work).begin_forward(options.slot);
      history.open(work.space);
      requests = batch->requester.ask(launcher, step, lookups, work);
      detail::Room<Value, Space>{launcher, state_->tables}.reserve();
      return propose(work, {}, request_message_bytes, SIZE_MAX / 2);
    });
    this->core().communicate([&] {
      requests = state_->byte_exchange.deliver(launcher, connection(work, proposal), Way::to_owners,
                                               requests);
    });

    bool has_counted = false;
    const auto answer = [&] {
      batch->owner.read_requests(launcher, step, requests, batch->requester.requests(), history);
      has_counted = true;
      return Shipment<Value, Space>{batch->owner.answer(launcher, step, lookups, history),
                                    batch->requester.expect_rows(launcher, lookups)};
    };
    try {
      ship(work, signature, Way::from_owners, answer, [&] {
        batch->requester.expand(launcher, lookups, batch->owner);
        if ((steps_ + 1) % forward_.half_life == 0) history.halve(launcher);
      });
    } catch (const Error&) {
      if (!has_counted || this->core().has_failed()) throw;
      this->core().communicate([&] {
        batch->owner.uncount(history);
        work.link->complete();
      });
      throw;
    }
    memory<Value>(work).end_forward(*batch);
    ++steps_;
    end_step(&TableStats::forward);
  }

  template <class Value, class Space, class Gradients>
  std::span<const RowGradients<Value>> run_backward(const Gradients& gradients,
                                                    const CallOptions& options) {
    auto& work = enter<Value, Space>();
    auto& launcher = work.launcher;
    const detail::TableSet& tables = state_->tables;
    const detail::Step step = begin_step(backward_, steps_ == 0 ? 0 : steps_ - 1, true);
    typename detail::TableMemory<Value, Space>::Batch* batch = nullptr;
    const auto add_by_id = [&] {
      launcher.reset();
      batch = &memory<Value>(work).begin_backward(options.slot);
      detail::check_one_for_each_table(tables, std::ranges::size(gradients), "gradients");
      const auto firsts = launcher.template list<const Value*>(tables.size());
      std::size_t t = 0;
      for (const auto& gradient : gradients) {
        const detail::Slice<const Value, Space> slice{gradient};
        detail::ArgumentCheck{tables, t, work}.rows("gradients", slice, batch->requester.batch(t));
        firsts[t++] = detail::in_row_major(launcher, slice).data();
      }
      batch->sums.reset();
      const auto outgoing =
          batch->requester.send_back(launcher, batch->sums, step, firsts, batch->owner);
      return Shipment<Value, Space>{
          outgoing, batch->owner.expect_sums(launcher, batch->sums, batch->results)};
    };
    ship(work, sign<Value>("backward", options), Way::to_owners, add_by_id,
         [&] { batch->owner.add_sums(launcher); });
    memory<Value>(work).end_backward(*batch);
    end_step(&TableStats::backward);
    return batch->results;
  }

  template <class Value, class Space>
  detail::Workspace<Space>& enter() {
    static_assert(std::is_same_v<Value, float> || std::is_same_v<Value, double>,
                  "Embedding rows are of float or double.");
    static_assert(std::is_same_v<Space, detail::SpaceFor<Instance, Space>>,
                  "Name the instance's space in each Lookup, as in qcomm::Lookup<float, Space>.");
    static_assert(
        !StreamTransport<T> || std::is_same_v<Space, typename detail::DefaultSpaceOf<T>::Type>,
        "This transport moves device memory only: use qcomm::Lookup<float, Space> for "
        "its space, or MpiTransport for host memory.");
    return Base::template enter<Space>();
  }

  template <class Value, class Space>
  detail::TableMemory<Value, Space>& memory(detail::Workspace<Space>& work) {
    using Memory = detail::TableMemory<Value, Space>;
    auto& any = state_->memory;
    const auto held = [&] { return dynamic_cast<Memory*>(any.get()); };
    if (!any || (held() == nullptr && this->core().stats.calls == 0))
      any.reset(new Memory{work.space, state_->tables});
    if (held() == nullptr) {
      throw InvalidArgument("the element type and the execution space must be the first call's");
    }
    return *held();
  }

  template <class Value>
  [[nodiscard]] detail::Signature sign(std::string_view action, const CallOptions& options) const {
    return {.stack = &this->core().stack,
            .action = action,
            .type = detail::type_name<Value>(),
            .slot = options.slot,
            .number = this->core().number};
  }

  [[nodiscard]] int hottest() const {
    return std::max(detail::precision_at(forward_, 0, false).hottest,
                    detail::precision_at(backward_, 0, true).hottest);
  }

  [[nodiscard]] std::size_t counters() const { return hottest() == 0 ? 0 : forward_.counters; }

  [[nodiscard]] std::string saved_name() const {
    return detail::with_tables(this->core().stack.name, state().tables);
  }

  void resume(const detail::SavedTables& old, std::span<const detail::SavedState> states) {
    old.load(states, counters(), state_->history);
    this->core().number = states.front().calls;
    steps_ = old.steps();
  }

  detail::Step begin_step(const FrequencyAware& settings, std::uint64_t step, bool stochastic) {
    traffic_.assign(traffic_.size(), Traffic{});
    return {.precision = detail::precision_at(settings, step, stochastic),
            .hottest = hottest(),
            .random = Random{settings.seed}.fork(this->core().number).fork(this->rank()),
            .traffic = traffic_};
  }

  void end_step(Traffic TableStats::* direction) {
    for (std::size_t t = 0; t < traffic_.size(); ++t) {
      const Traffic& call = traffic_[t];
      Traffic& all = table_stats_[t].*direction;
      all = {all.rows + call.rows, all.rows_sent + call.rows_sent, all.raw_bytes + call.raw_bytes,
             all.wire_bytes + call.wire_bytes, call.bound};
      this->core().stats.raw_bytes += call.raw_bytes;
    }
    ++this->core().number;
    ++this->core().stats.calls;
  }

  /// Also allocates the messages, for parts of up to `longest_part` bytes.
  template <class Space>
  detail::Proposal propose(detail::Workspace<Space>& work, const detail::MeanBound& bound,
                           std::size_t longest_message, std::size_t longest_part) {
    detail::Proposal proposal = detail::TableDigest::proposal_for(state_->tables, bound);
    proposal.window = work.link->window(state_->byte_exchange.slots_for_a_batch());
    proposal.window.message_bytes = static_cast<std::uint32_t>(
        std::min<std::size_t>(proposal.window.message_bytes, longest_message));
    state_->byte_exchange.reserve(work.space, connection(work, proposal), longest_part);
    return proposal;
  }

  /// Runs `prepare`, which sends nothing and returns this rank's proposal. What it throws on any
  /// rank is thrown on all.
  template <class Space>
  detail::Proposal on_every_rank(detail::Workspace<Space>& work, const detail::Signature& signature,
                                 detail::FunctionRef<detail::Proposal()> prepare) {
    detail::Engine& engine = this->core();
    detail::Link& link = *work.link;
    engine.communicate([&] { link.complete(); });
    std::string fault;
    detail::Proposal proposal;
    try {
      const detail::Stopwatch stopwatch{engine.stats.codec_seconds};
      proposal = prepare();
    } catch (const TransportError&) {
      engine.communicate([] { throw; });
    } catch (const std::exception& error) {
      fault = detail::text(signature.action, ": ", error.what());
      engine.communicate([&] { link.complete(); });
    }
    proposal = engine.agree(link, signature, fault, proposal, detail::merge_digests);
    detail::require_same_tables(engine, link, state_->tables, proposal);
    return proposal;
  }

  /// Sends and receives the `Shipment` that `make` returns, and then calls `finish`. All memory
  /// is allocated before the ranks agree, and the caller's buffers are written only after that.
  template <class Space, class Make>
  void ship(detail::Workspace<Space>& work, const detail::Signature& signature, Way way,
            const Make& make, detail::FunctionRef<void()> finish) {
    decltype(make()) shipment;
    const detail::Proposal proposal = on_every_rank(work, signature, [&] {
      shipment = make();
      const auto room = shipment.outgoing.room(state_->tables, shipment.incoming);
      room.reserve();
      return propose(work, shipment.outgoing.mean_bound(), SIZE_MAX, room.longest_part());
    });
    this->core().communicate([&] {
      const auto digest = detail::read_summary<detail::TableDigest>(proposal.summary);
      detail::Messages<detail::BlockHeader> messages;
      {
        const detail::Stopwatch stopwatch{this->core().stats.codec_seconds};
        messages = shipment.outgoing.encode(digest.bound, this->ranks());
      }
      messages =
          state_->byte_exchange.deliver(work.launcher, connection(work, proposal), way, messages);
      {
        const detail::Stopwatch stopwatch{this->core().stats.codec_seconds};
        detail::decode_blocks(work.launcher, messages, shipment.incoming);
        finish();
      }
      work.link->complete();
    });
  }

  template <class Space>
  detail::ByteExchange::Connection connection(detail::Workspace<Space>& work,
                                              const detail::Proposal& proposal) {
    return {work.link.get(), &this->core().memory().pipeline, proposal.window};
  }

  FrequencyAware forward_;
  FrequencyAware backward_;
  std::unique_ptr<State, detail::DeleteInOwnProcess<State>> state_;
  detail::PodVector<TableStats> table_stats_;
  detail::PodVector<Traffic> traffic_;
  std::uint64_t steps_ = 0;
};

}  // namespace qcomm
