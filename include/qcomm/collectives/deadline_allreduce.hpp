#pragma once

#include <algorithm>
#include <memory>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/detail/engine/polled/collective.hpp>
#include <qcomm/detail/engine/polled/deadline_stage.hpp>
#include <qcomm/reducers/deadline.hpp>
#include <span>
#include <utility>

namespace qcomm {

/// An allreduce in bounded time, which may lose some contributions: read each call's `Outcome`. It
/// takes the buffers of any `Allreduce`. The first call waits for every rank.
template <class C, class T, class Instance>
class Allreduce<C, Deadline, T, Instance> : public detail::PolledCollective<C, T, Instance> {
  using Base = detail::PolledCollective<C, T, Instance>;

 public:
  Allreduce(C compressor, const Deadline& deadline, T transport, Instance instance = {})
      : Base{std::move(compressor), deadline.describe(), std::move(transport), std::move(instance)},
        settings_{deadline} {
    deadline.validate(this->ranks());
    detail::validate(this->core().compressor, call_for(Operation::sum, 0, {}));
  }

  /// Where contributions were lost, it is the sum of the others, scaled up to all ranks.
  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, options);
  }

  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, options);
  }

  /// Where the latest strict call has left this rank without the result. There its own values
  /// stand in. Valid until the next call.
  [[nodiscard]] std::span<const Interval> missing() const {
    return state_ ? std::span<const Interval>{state_->missing} : std::span<const Interval>{};
  }

  /// Collective, and waits for every rank. Writes the whole result of the latest call, with the
  /// same bits and the same `Outcome` on all ranks. Only what was missing is sent.
  template <class Buffer>
  Outcome repair(Buffer&& buffer) {
    const StandardEnvironment environment;
    auto call = this->open("repair", buffer, {});
    if (call.fault.empty() && (!latest_ || latest_->count != call.values().size() ||
                               latest_->type != call.signature.type)) {
      call.fault = "repair: give it the buffer of a sum or a mean that has just returned";
    }
    const auto& compressor = detail::without_feedback(this->core().compressor);
    if (detail::keeps_state(compressor)) call.fault = "repair: the compressor keeps state";
    const Outcome outcome = exchange(call, compressor, latest_ ? latest_->call : Call{}, true);
    call.staging->scatter();
    return outcome;
  }

  /// Returns once every rank has called it.
  void flush() { meet("flush", false); }

  /// Also leaves nothing in flight, and frees the memory; later calls throw.
  void close() {
    if (this->core().session.is_closed()) return;
    meet("close", true);
    state_.reset();
    this->release();
  }

  [[nodiscard]] Stats stats() const { return this->stats_with(state_ ? state_->bytes() : 0); }

 private:
  using StandardEnvironment = detail::StandardFloatEnvironment;

  struct Latest {
    Call call;
    std::size_t count;
    std::string_view type;
  };

  [[nodiscard]] Call call_for(Operation operation, std::uint64_t number, const Shape& shape) const {
    return {operation, this->rank(), this->ranks(), this->ranks() - 1, number, shape};
  }

  template <class X>
  Outcome reduce(Operation operation, X& x, const CallOptions& options) {
    const StandardEnvironment environment;
    auto call = this->open(detail::action_of(operation), x, options);
    auto& core = this->core();
    this->check_slot(call);
    const Call facts = call_for(operation, core.number, options.shape);
    latest_.reset();
    const bool is_new_slot = !core.slots.has(options.slot);
    Outcome outcome;
    try {
      outcome = exchange(call, core.compressor, facts, false);
    } catch (const Error&) {
      if (is_new_slot) core.slots.reset(options.slot);
      throw;
    }
    core.number = facts.number + 1;
    ++this->own_stats().calls;
    latest_ = {facts, call.values().size(), call.signature.type};
    if (state_ && state_->bid) share_limit(*call.work, call.values().size_bytes());
    count_skips(outcome);
    call.staging->scatter();
    return outcome;
  }

  template <class Value, class Space, class Stack>
  Outcome exchange(detail::PolledCall<Value, Space>& call, const Stack& compressor,
                   const Call& facts, bool is_repair) {
    if (!state_) {
      this->agree(*call.work, call.signature, call.fault, true);
      if (this->ranks() == 1) return {.contributors = 1};
      state_ = std::make_unique<detail::DeadlineState>(settings_, this->port(), this->own_stats(),
                                                       this->rank(), this->ranks());
    }
    Outcome outcome;
    in_round(call.signature, call.fault, [&] {
      detail::SlotState* const slot =
          detail::keeps_state(compressor) ? &this->slot_of(call) : nullptr;
      const detail::StageBase<Value, Space> base{call.work->launcher, facts, facts.shape,
                                                 call.staging->limit()};
      detail::DeadlineStage<Value, Space> stage{base, *state_, call.values(), slot, is_repair};
      stage.run(compressor);
      outcome = stage.outcome();
      detail::Backend<Space>::fence(call.work->space);
      call.work->launcher.reset();
    });
    return outcome;
  }

  template <class Work>
  void in_round(const detail::Signature& signature, const std::string& fault, const Work& work) {
    const auto describe = [&] { return signature.describe(); };
    const detail::Notices::Words words{describe};
    // A round that throws counts as a call, since on a strict peer it may have been one.
    this->core().number = signature.number + 1;
    this->guarded([&] {
      state_->transfers.begin(signature.fingerprint(), words, fault);
      work();
    });
    this->core().number = signature.number;
  }

  /// Ranks are in step during a warm-up, so at its end they can all take the largest limit.
  template <class Space>
  void share_limit(detail::Workspace<Space>& work, std::size_t bytes) {
    auto& session = this->core().session;
    auto link = session.link(work);
    const double bid = std::exchange(state_->bid, std::nullopt).value_or(0);
    session.communicate([&] {
      const double limit = session.memory().numbers.run(
          link, bid, [](double& all, double other) { all = std::max(all, other); });
      state_->times[detail::StageTimes::size_class(bytes)].learn(limit);
    });
  }

  void count_skips(const Outcome& outcome) {
    // A rank that is catching up after a pause finds nobody, which is no fault of the network.
    if (state_ && settings_.strict && state_->transfers.is_behind()) return;
    skips_ = outcome.skip ? skips_ + 1 : 0;
    if (skips_ <= settings_.most_skips) return;
    throw PersistentLoss(detail::text(
        "Deadline: ", std::exchange(skips_, 0), " calls in a row lost more than the tolerated ",
        settings_.tolerated_loss, ", the last one ", static_cast<float>(outcome.lost),
        "; look for a slow rank or a bad link, or raise the limit"));
  }

  void meet(std::string_view action, bool is_last) {
    auto& core = this->core();
    const detail::Signature signature{
        .stack = &core.stack, .action = action, .number = core.number};
    if (!state_) return core.session.meet(signature);
    this->home();
    in_round(signature, {}, [&] { state_->transfers.meet(is_last); });
  }

  Deadline settings_;
  std::unique_ptr<detail::DeadlineState> state_;
  std::optional<Latest> latest_;
  int skips_ = 0;
};

}  // namespace qcomm
