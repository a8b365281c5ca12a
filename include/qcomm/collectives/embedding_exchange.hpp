#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/collectives/options.hpp>
#include <qcomm/collectives/tables.hpp>
#include <qcomm/detail/embedding/engine.hpp>
#include <qcomm/detail/embedding/table_digest.hpp>
#include <qcomm/detail/engine/session.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

/// The all-to-all of a recommendation model, both ways, for tables that are dealt to the ranks.
/// Each distinct row goes once to each rank that uses it, and a rank's own tables arrive exactly.
/// A bad argument on any rank throws on all, names its table, and changes no buffer. Every rank
/// must make the same calls in the same order, with one element type and one execution space.
template <class T, class Instance = detail::FollowBuffer>
class EmbeddingExchange {
  static_assert(Transport<T>,
                "An EmbeddingExchange takes tables, two FrequencyAware settings and a transport.");

 public:
  /// Frequencies are tracked with the `counters` and `half_life` of `forward`. Sends nothing.
  EmbeddingExchange(std::vector<Table> tables, const FrequencyAware& forward,
                    const FrequencyAware& backward, T transport, Instance instance = {})
      : forward_{forward},
        backward_{backward},
        stack_{
            detail::text(forward.describe(), " | ", backward.describe(), " | EmbeddingExchange")},
        tables_{std::make_unique<detail::TableSet>(std::move(tables), transport.rank(),
                                                   transport.size())},
        byte_exchange_{*tables_},
        session_{std::move(transport), std::move(instance)},
        table_stats_(tables_->size()),
        traffic_(tables_->size()) {
    forward.validate({});
    backward.validate({});
  }

  /// Fills the outputs of a vector, array or span with a `Lookup` for each table. Rows are rounded
  /// to nearest. Each call is a step of the schedules.
  template <class Lookups>
  void forward(const Lookups& lookups, const CallOptions& options = {}) {
    run_forward(std::span<const std::ranges::range_value_t<Lookups>>{lookups}, options);
  }

  /// Takes the gradient of each table's output in the slot's latest `forward`: a range of vectors,
  /// spans or Views. They are added by id, rounded without bias, and added again by the owners.
  /// Returns a `RowGradients` for each table, which is empty unless this rank owns it, and lasts
  /// until the slot's next `backward`.
  template <class Gradients>
  [[nodiscard]] auto backward(const Gradients& gradients, const CallOptions& options = {}) {
    using X = std::remove_reference_t<std::ranges::range_reference_t<const Gradients>>;
    static_assert(
        detail::LastingBuffer<std::ranges::range_reference_t<const Gradients>>,
        "backward takes a range of vectors, spans or Views that outlive the loop over it.");
    using Space = detail::SpaceFor<Instance, typename detail::BufferTraits<X>::Space>;
    return run_backward<detail::ValueOf<X>, Space>(gradients, options);
  }

  /// Returns once every rank has called it.
  void flush() { meet("flush"); }

  /// Flushes and frees the scratch memory; later calls throw. The destructor does not need it.
  void close() {
    if (session_.is_closed()) return;
    meet("close");
    session_.close();
    loaded_ = saved_history();
    engine_.reset();
  }

  /// This rank's frequencies and counts of calls, as `Allreduce::save`. A batch that awaits its
  /// `backward` is not part of them.
  [[nodiscard]] std::vector<std::byte> save() const {
    detail::SavedState saved{saved_name(), static_cast<std::uint64_t>(tables_->rank()),
                             static_cast<std::uint64_t>(tables_->ranks()), number_};
    saved.slots[0] = {{.parts = {steps_}}, saved_history()};
    return saved.write();
  }

  /// If it throws, the present state is kept.
  template <class Saved>
  void load(const Saved& bytes) {
    auto saved = detail::SavedState::read(detail::host_bytes(bytes), saved_name(), tables_->rank(),
                                          tables_->ranks());
    auto& [layout, arrays] = saved.slots[0];
    if (layout.parts.size() != 1 || !detail::fits_history(arrays, *tables_, counters())) {
      throw detail::SavedState::damage();
    }
    if (engine_) {
      engine_->load(arrays);
    } else {
      loaded_ = std::move(arrays);
    }
    number_ = saved.calls;
    steps_ = layout.parts[0];
  }

  [[nodiscard]] Stats stats() const {
    Stats stats = session_.stats();
    if (engine_) stats.scratch_bytes += engine_->bytes();
    return stats;
  }

  [[nodiscard]] TableStats table_stats(std::size_t table) const {
    if (table >= table_stats_.size()) {
      throw InvalidArgument(detail::text("there is no table ", table, " of ", table_stats_.size()));
    }
    return table_stats_[table];
  }

  [[nodiscard]] std::string describe() const { return stack_.name + " | " + session_.describe(); }

 private:
  using Traffic = TableStats::Traffic;
  using Way = detail::Way;

  template <class Value, class Space>
  void run_forward(std::span<const Lookup<Value, Space>> lookups, const CallOptions& options) {
    const detail::StandardFloatEnvironment environment;
    auto& work = enter<Value, Space>();
    auto link = session_.link(work);
    const detail::Signature signature = sign<Value>("forward", options);
    const detail::Step step = begin_step(forward_, steps_, false);
    typename detail::Engine<Value, Space>::Batch* batch = nullptr;
    detail::Parcels<detail::RequestHeader> requests;
    const detail::Proposal proposal = on_every_rank<Space>(link, signature, [&] {
      batch = &engine<Value>(work).begin_forward(options.slot);
      requests = batch->requester.ask(batch->forward, step, lookups, work);
      return detail::MeanBound{};
    });
    auto& history = engine<Value>(work).history();
    auto& launcher = batch->forward;
    deliver(launcher, link, proposal, Way::to_owners, requests, [&](const auto& arrived) {
      batch->owner.read_requests(launcher, step, arrived, batch->requester.requests(), history);
    });
    ship<Value, Space>(
        link, signature, Way::from_owners,
        [&] { return batch->owner.answer(launcher, step, lookups, history); },
        [&](const auto& arrived) {
          batch->requester.receive(launcher, arrived, lookups, batch->owner);
          if ((steps_ + 1) % forward_.half_life == 0) history.halve(launcher);
        });
    batch->is_complete = true;
    ++steps_;
    end_step(&TableStats::forward);
  }

  template <class Value, class Space, class Gradients>
  std::span<const RowGradients<Value>> run_backward(const Gradients& gradients,
                                                    const CallOptions& options) {
    const detail::StandardFloatEnvironment environment;
    auto& work = enter<Value, Space>();
    auto link = session_.link(work);
    const detail::Step step = begin_step(backward_, steps_ == 0 ? 0 : steps_ - 1, true);
    typename detail::Engine<Value, Space>::Batch* batch = nullptr;
    const auto add_by_id = [&] {
      batch = &engine<Value>(work).begin_backward(options.slot);
      detail::check_one_for_each_table(*tables_, std::ranges::size(gradients), "gradients");
      const auto firsts = batch->backward.template list<const Value*>(tables_->size());
      std::size_t t = 0;
      for (const auto& gradient : gradients) {
        const detail::Slice<const Value, Space> slice{gradient};
        detail::ArgumentCheck{*tables_, t, work}.rows("gradients", slice,
                                                      batch->requester.batch(t));
        firsts[t++] = slice.values.data();
      }
      return batch->requester.send_back(batch->backward, step, firsts, batch->owner);
    };
    ship<Value, Space>(link, sign<Value>("backward", options), Way::to_owners, add_by_id,
                       [&](const auto& arrived) {
                         batch->owner.collect(batch->backward, arrived, batch->results);
                       });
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
    return session_.template enter<Space>();
  }

  template <class Value, class Space>
  detail::Engine<Value, Space>& engine(detail::Workspace<Space>& work) {
    using Engine = detail::Engine<Value, Space>;
    if (!engine_ || (engine_->kind() != &Engine::tag && session_.stats().calls == 0)) {
      const std::vector<detail::Bytes> history = saved_history();
      engine_.reset(new Engine{work.space, *tables_, counters()});
      engine_->load(history);
      loaded_.clear();
    }
    if (engine_->kind() != &Engine::tag) {
      throw InvalidArgument("the element type and the execution space must be the first call's");
    }
    return static_cast<Engine&>(*engine_);
  }

  template <class Value>
  [[nodiscard]] detail::Signature sign(std::string_view action, const CallOptions& options) const {
    return {.stack = &stack_,
            .action = action,
            .type = detail::type_name<Value>(),
            .slot = options.slot,
            .number = number_};
  }

  [[nodiscard]] int hottest() const {
    return std::max(detail::precision_at(forward_, 0, false).hottest,
                    detail::precision_at(backward_, 0, true).hottest);
  }

  [[nodiscard]] std::size_t counters() const { return hottest() == 0 ? 0 : forward_.counters; }

  [[nodiscard]] std::vector<detail::Bytes> saved_history() const {
    return engine_ ? engine_->save() : loaded_;
  }

  [[nodiscard]] std::string saved_name() const {
    std::string name = stack_.name;
    for (std::size_t t = 0; t < tables_->size(); ++t) name += ", " + tables_->describe(t);
    return name;
  }

  void meet(std::string_view action) {
    session_.meet({.stack = &stack_, .action = action, .number = number_});
  }

  detail::Step begin_step(const FrequencyAware& settings, std::uint64_t step, bool stochastic) {
    std::ranges::fill(traffic_, Traffic{});
    return {.precision = detail::precision_at(settings, step, stochastic),
            .hottest = hottest(),
            .random = Random{settings.seed}.fork(number_).fork(tables_->rank()),
            .traffic = traffic_};
  }

  void end_step(Traffic TableStats::* direction) {
    for (std::size_t t = 0; t < traffic_.size(); ++t) {
      const Traffic& call = traffic_[t];
      Traffic& all = table_stats_[t].*direction;
      all = {all.rows + call.rows, all.rows_sent + call.rows_sent, all.raw_bytes + call.raw_bytes,
             all.wire_bytes + call.wire_bytes, call.bound};
      session_.stats().raw_bytes += call.raw_bytes;
    }
    ++number_;
    ++session_.stats().calls;
  }

  /// Does some work that sends nothing, and returns a `MeanBound`. What it throws on any rank is
  /// thrown on all.
  template <class Space, class Work>
  detail::Proposal on_every_rank(detail::Link& link, const detail::Signature& signature,
                                 const Work& work) {
    session_.communicate([&] { link.complete(); });
    std::string fault;
    detail::Proposal proposal;
    try {
      const detail::Stopwatch stopwatch{session_.stats().codec_seconds};
      proposal = detail::TableDigest::proposal_for(*tables_, work());
    } catch (const std::exception& error) {
      fault = detail::text(signature.action, ": ", error.what());
      session_.communicate([&] { link.complete(); });
    }
    proposal.message_bytes = session_.template message_bytes<Space>(byte_exchange_.most_slots());
    proposal = session_.agree(link, signature, fault, proposal, detail::TableDigest::merge);
    detail::require_same_tables(session_, link, *tables_, proposal);
    return proposal;
  }

  /// Sends the `Shipment` that `make` returns, and gives what arrives to `use`.
  template <class Value, class Space, class Make, class Use>
  void ship(detail::Link& link, const detail::Signature& signature, Way way, const Make& make,
            const Use& use) {
    detail::Shipment<Value, Space> shipment;
    const detail::Proposal proposal =
        on_every_rank<Space>(link, signature, [&] { return (shipment = make()).mean_bound(); });
    detail::Parcels<detail::BlockHeader> parcels;
    session_.communicate([&] {
      const detail::Stopwatch stopwatch{session_.stats().codec_seconds};
      parcels =
          shipment.encode(detail::read_summary<detail::TableDigest>(proposal).bound, link.size());
    });
    deliver(shipment.launcher(), link, proposal, way, parcels, use);
  }

  template <class Space, class Header, class Use>
  void deliver(detail::Launcher<Space>& launcher, detail::Link& link,
               const detail::Proposal& proposal, Way way, const detail::Parcels<Header>& parcels,
               const Use& use) {
    session_.communicate([&] {
      const detail::Parcels<Header> arrived = byte_exchange_.deliver(
          launcher, {&link, &session_.memory().pipeline, proposal.message_bytes}, way, parcels);
      {
        const detail::Stopwatch stopwatch{session_.stats().codec_seconds};
        use(arrived);
      }
      link.complete();
    });
  }

  FrequencyAware forward_;
  FrequencyAware backward_;
  detail::StackName stack_;
  std::unique_ptr<detail::TableSet> tables_;  // Others know it by its address.
  detail::ByteExchange byte_exchange_;
  detail::Session<T, Instance> session_;
  detail::KokkosOwned<detail::AnyEngine> engine_;
  std::vector<detail::Bytes> loaded_;  // The history, while there is no engine.
  std::vector<TableStats> table_stats_;
  std::vector<Traffic> traffic_;
  std::uint64_t number_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace qcomm
