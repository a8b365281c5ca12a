#pragma once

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

namespace qcomm::detail {

/// The base of `EmbeddingExchange`. It takes a rank through the steps of a forward or a backward
/// call: look-ups, agreements and transfers.
template <class T, class Instance>
class TableExchange : public Collective<FrequencyAware, T, Instance> {
  using Base = Collective<FrequencyAware, T, Instance>;

 protected:
  /// It never moves, since its members know each other by address.
  struct State {
    State(std::vector<Table> given, int rank, int ranks, std::size_t counters)
        : tables{std::move(given), rank, ranks},
          byte_exchange{tables},
          history{tables, counters},
          table_stats(tables.size()),
          traffic(tables.size()) {}

    TableSet tables;
    ByteExchange byte_exchange;
    History history;
    KokkosOwned<AnyTableMemory> memory;
    PodVector<TableStats> table_stats;
    PodVector<TableStats::Traffic> traffic;  ///< Of the present call.
    std::uint64_t steps = 0;
  };

  TableExchange(std::vector<Table> tables, const FrequencyAware& forward,
                const FrequencyAware& backward, T&& transport, Instance instance)
      : Base{forward, text(backward.describe(), exchange_name), std::move(transport),
             std::move(instance)},
        forward_{forward},
        backward_{backward},
        state_{new State(std::move(tables), this->rank(), this->ranks(), counters())} {
    forward.validate({});
    backward.validate({});
  }

  [[nodiscard]] std::size_t counters() const { return hottest() == 0 ? 0 : forward_.counters; }

  [[nodiscard]] State& state() const {
    static_cast<void>(this->core());  // It throws after a move.
    return *state_;
  }

  void take_turn(FunctionRef<void()> call) {
    const auto lock = this->core().take_transport();
    const StandardFloatEnvironment environment;
    this->core().fail_if_out_of_memory(call);
  }

  template <class Value, class Space>
  void run_forward(std::span<const Lookup<Value, Space>> lookups, const CallOptions& options) {
    auto& work = enter<Value, Space>();
    auto& launcher = work.launcher;
    History& history = state_->history;
    const Signature signature = sign<Value>("forward", options);
    const Step step = begin_step(forward_, state_->steps, false);
    typename TableMemory<Value, Space>::Batch* batch = nullptr;
    Messages<RequestHeader> requests;
    const Proposal proposal = on_every_rank(work, signature, [&] {
      launcher.reset();
      batch = &memory<Value>(work).begin_forward(options.slot);
      history.open(work.space);
      requests = batch->requester.ask(launcher, step, lookups, work);
      Room<Value, Space>{launcher, state_->tables}.reserve();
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
        if ((state_->steps + 1) % forward_.half_life == 0) history.halve(launcher);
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
    ++state_->steps;
    end_step(&TableStats::forward);
  }

  template <class Value, class Space, class Gradients>
  std::span<const RowGradients<Value>> run_backward(const Gradients& gradients,
                                                    const CallOptions& options) {
    auto& work = enter<Value, Space>();
    auto& launcher = work.launcher;
    const TableSet& tables = state_->tables;
    const Step step = begin_step(backward_, state_->steps == 0 ? 0 : state_->steps - 1, true);
    typename TableMemory<Value, Space>::Batch* batch = nullptr;
    const auto add_by_id = [&] {
      launcher.reset();
      batch = &memory<Value>(work).begin_backward(options.slot);
      check_one_for_each_table(tables, std::ranges::size(gradients), "gradients");
      const auto firsts = launcher.template list<const Value*>(tables.size());
      std::size_t t = 0;
      for (const auto& gradient : gradients) {
        const Slice<const Value, Space> slice{gradient};
        ArgumentCheck{tables, t, work}.rows("gradients", slice, batch->requester.batch(t));
        firsts[t++] = in_row_major(launcher, slice).data();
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

 private:
  using Traffic = TableStats::Traffic;

  /// An owner must have the memory for requests before it knows their sizes, so they go in small
  /// messages.
  static constexpr std::size_t request_message_bytes = std::size_t{128} << 10;

  template <class Value, class Space>
  struct Shipment {
    OutgoingRows<Value, Space> outgoing;
    std::span<RowTarget<Value>> incoming;
  };

  template <class Value, class Space>
  Workspace<Space>& enter() {
    static_assert(std::is_same_v<Value, float> || std::is_same_v<Value, double>,
                  "Embedding rows are of float or double.");
    static_assert(std::is_same_v<Space, SpaceFor<Instance, Space>>,
                  "Name the instance's space in each Lookup, as in qcomm::Lookup<float, Space>.");
    static_assert(!StreamTransport<T> || std::is_same_v<Space, typename DefaultSpaceOf<T>::Type>,
                  "This transport moves device memory only: use qcomm::Lookup<float, Space> for "
                  "its space, or MpiTransport for host memory.");
    return Base::template enter<Space>();
  }

  template <class Value, class Space>
  TableMemory<Value, Space>& memory(Workspace<Space>& work) {
    using Memory = TableMemory<Value, Space>;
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
  [[nodiscard]] Signature sign(std::string_view action, const CallOptions& options) const {
    return {.stack = &this->core().stack,
            .action = action,
            .type = type_name<Value>(),
            .slot = options.slot,
            .number = this->core().number};
  }

  [[nodiscard]] int hottest() const {
    return std::max(precision_at(forward_, 0, false).hottest,
                    precision_at(backward_, 0, true).hottest);
  }

  Step begin_step(const FrequencyAware& settings, std::uint64_t step, bool stochastic) {
    state_->traffic.assign(state_->traffic.size(), Traffic{});
    return {.precision = precision_at(settings, step, stochastic),
            .hottest = hottest(),
            .random = Random{settings.seed}.fork(this->core().number).fork(this->rank()),
            .traffic = state_->traffic};
  }

  void end_step(Traffic TableStats::* direction) {
    for (std::size_t t = 0; t < state_->traffic.size(); ++t) {
      const Traffic& call = state_->traffic[t];
      Traffic& all = state_->table_stats[t].*direction;
      all = {all.rows + call.rows, all.rows_sent + call.rows_sent, all.raw_bytes + call.raw_bytes,
             all.wire_bytes + call.wire_bytes, call.bound};
      this->core().stats.raw_bytes += call.raw_bytes;
    }
    ++this->core().number;
    ++this->core().stats.calls;
  }

  /// Also allocates the messages, for parts of up to `longest_part` bytes.
  template <class Space>
  Proposal propose(Workspace<Space>& work, const MeanBound& bound, std::size_t longest_message,
                   std::size_t longest_part) {
    Proposal proposal = TableDigest::proposal_for(state_->tables, bound);
    proposal.window = work.link->window(state_->byte_exchange.slots_for_a_batch());
    proposal.window.message_bytes = static_cast<std::uint32_t>(
        std::min<std::size_t>(proposal.window.message_bytes, longest_message));
    state_->byte_exchange.reserve(work.space, connection(work, proposal), longest_part);
    return proposal;
  }

  /// Runs `prepare`, which sends nothing and returns this rank's proposal. What it throws on any
  /// rank is thrown on all.
  template <class Space>
  Proposal on_every_rank(Workspace<Space>& work, const Signature& signature,
                         FunctionRef<Proposal()> prepare) {
    Engine& engine = this->core();
    Link& link = *work.link;
    engine.communicate([&] { link.complete(); });
    std::string fault;
    Proposal proposal;
    try {
      const Stopwatch stopwatch{engine.stats.codec_seconds};
      proposal = prepare();
    } catch (const TransportError&) {
      engine.communicate([] { throw; });
    } catch (const std::exception& error) {
      fault = text(signature.action, ": ", error.what());
      engine.communicate([&] { link.complete(); });
    }
    proposal = engine.agree(link, signature, fault, proposal, merge_digests);
    require_same_tables(engine, link, state_->tables, proposal);
    return proposal;
  }

  /// Sends and receives the `Shipment` that `make` returns, and then calls `finish`. All memory
  /// is allocated before the ranks agree, and the caller's buffers are written only after that.
  template <class Space, class Make>
  void ship(Workspace<Space>& work, const Signature& signature, Way way, const Make& make,
            FunctionRef<void()> finish) {
    decltype(make()) shipment;
    const Proposal proposal = on_every_rank(work, signature, [&] {
      shipment = make();
      const auto room = shipment.outgoing.room(state_->tables, shipment.incoming);
      room.reserve();
      return propose(work, shipment.outgoing.mean_bound(), SIZE_MAX, room.longest_part());
    });
    this->core().communicate([&] {
      const auto digest = read_summary<TableDigest>(proposal.summary);
      Messages<BlockHeader> messages;
      {
        const Stopwatch stopwatch{this->core().stats.codec_seconds};
        messages = shipment.outgoing.encode(digest.bound, this->ranks());
      }
      messages =
          state_->byte_exchange.deliver(work.launcher, connection(work, proposal), way, messages);
      {
        const Stopwatch stopwatch{this->core().stats.codec_seconds};
        decode_blocks(work.launcher, messages, shipment.incoming);
        finish();
      }
      work.link->complete();
    });
  }

  template <class Space>
  ByteExchange::Connection connection(Workspace<Space>& work, const Proposal& proposal) {
    return {work.link.get(), &this->core().memory().pipeline, proposal.window};
  }

  FrequencyAware forward_;
  FrequencyAware backward_;
  std::unique_ptr<State, DeleteInOwnProcess<State>> state_;
};

}  // namespace qcomm::detail
