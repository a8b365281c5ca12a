#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <memory>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/detail/engine/polled/collective.hpp>
#include <qcomm/detail/engine/polled/deadline_exchange.hpp>
#include <qcomm/detail/registry/packet_fitness.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <qcomm/reducers/deadline.hpp>
#include <span>
#include <utility>

namespace qcomm {

/// An allreduce in bounded time, which may lose some contributions: read each call's `Outcome`. It
/// takes the buffers of any `Allreduce`. The first call waits for every rank.
template <class C, class T, class Instance>
class Allreduce<C, Deadline, T, Instance> : public detail::PolledCollective<C, T, Instance> {
  using Base = detail::PolledCollective<C, T, Instance>;
  using DeadlineState = detail::DeadlineState<typename Base::PortType>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks, and for a
  /// compressor whose packets do not decode alone. Sends nothing.
  Allreduce(C compressor, const Deadline& deadline, T transport, Instance instance = {})
      : Base{std::move(compressor), deadline.describe(), std::move(transport), std::move(instance)},
        settings_{deadline} {
    deadline.validate(this->ranks());
    detail::validate(this->core().compressor, call_for(Operation::sum, 0, {}));
    if (detail::limits_of(this->core().compressor).unfit_for_packets)
      throw detail::unfit_for_packets();
  }

  /// Replaces each value with its sum over the ranks. Where contributions were lost, that is the
  /// sum of the others, scaled up to all ranks. It throws what a call of any `Allreduce` throws,
  /// and `PersistentLoss` after too many skipped calls in a row.
  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, buffer, options);
  }

  /// A `sum` that writes to `output`, and leaves `input` as it is.
  template <class In, detail::SecondBuffer Out>
  Outcome sum(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce(Operation::sum, input, output, options);
  }

  /// Like `sum`, for the mean of the contributions that arrived.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, buffer, options);
  }

  /// A `mean` that writes to `output`, and leaves `input` as it is.
  template <class In, detail::SecondBuffer Out>
  Outcome mean(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce(Operation::mean, input, output, options);
  }

  /// Returns the intervals of the buffer whose result did not reach this rank in the latest
  /// `strict` call. The rank's own values stand in for the result there. The span is valid until
  /// the next call.
  [[nodiscard]] std::span<const Interval> missing() const {
    return state_ ? std::span<const Interval>{state_->missing} : std::span<const Interval>{};
  }

  /// Collective, and waits for every rank. Writes the whole result of the latest call, with the
  /// same bits and the same `Outcome` on all ranks, and corrects the stack's state to match. Only
  /// what was missing is sent. It throws `InvalidArgument` unless the buffer has the length and
  /// type of a call that has just returned.
  template <class Buffer>
  Outcome repair(Buffer&& buffer) {
    const StandardEnvironment environment;
    auto& call = this->open(Operation::sum, "repair", buffer, buffer, {});
    call.job.attempt([&] {
      if (latest_ && latest_->count == call.output.size() &&
          latest_->type == call.job.signature.type)
        return;
      throw InvalidArgument("give it the buffer of a sum or a mean that has just returned");
    });
    const Outcome outcome = exchange(call, latest_ ? latest_->call : Call{}, true);
    call.deliver();
    return outcome;
  }

  /// Returns once every rank has called it. It throws `Mismatch` if another made a different call.
  void flush() { meet("flush", false); }

  /// Flushes, leaves nothing in flight, and frees the memory. Later calls throw `Error`.
  void close() {
    if (this->core().is_closed()) return;
    meet("close", true);
    state_.reset();
    this->release();
  }

  /// Returns what this rank has sent, spent, dropped and resent so far. It sends nothing.
  [[nodiscard]] Stats stats() const { return this->stats_with(state_ ? state_->bytes() : 0); }

 private:
  using StandardEnvironment = detail::StandardFloatEnvironment;

  struct Latest {
    Call call;
    std::size_t count;
    std::string_view type;
    std::int64_t slot;
  };

  [[nodiscard]] Call call_for(Operation operation, std::uint64_t number, const Shape& shape) const {
    return {operation, this->rank(), this->ranks(), this->ranks() - 1, number, shape};
  }

  template <class In, class Out>
  Outcome reduce(Operation operation, In& input, Out& output, const CallOptions& options) {
    static_assert(!detail::NeedsSummary<C, detail::WideOf<Out>>,
                  "Under Deadline no rank may wait for a global norm or range: use a compressor "
                  "with local scales, such as BlockQuantizer.");
    static_assert(!detail::VariesInRate<C, detail::WideOf<Out>>,
                  "Deadline needs a compressor of fixed rate, whose packets decode alone, such as "
                  "BlockQuantizer.");
    const StandardEnvironment environment;
    auto& core = this->core();
    // A codec writes to the values only at the very end, when only `PersistentLoss` may still come.
    const bool may_borrow =
        static_cast<const void*>(std::addressof(input)) == std::addressof(output) &&
        !detail::limits_of(core.compressor).is_staged && skips_ < settings_.most_skips;
    auto& call =
        this->open(operation, detail::name_of(operation), input, output, options, may_borrow);
    this->check_slot(call);

    const Call facts = call_for(operation, core.number, call.job.shape);
    latest_.reset();
    const bool is_new_slot = core.slots.find(options.slot) == nullptr;
    Outcome outcome;
    try {
      call.job.attempt([&] {
        lengths_.clear();
        if (call.job.by_tensor) lengths_ = call.job.input.lengths;
      });
      outcome = exchange(call, facts, false);
    } catch (...) {
      if (is_new_slot) core.slots.reset(options.slot);
      throw;
    }
    core.number = facts.number + 1;
    ++core.stats.calls;
    latest_ = {facts, call.output.size(), call.job.signature.type, options.slot};

    count_skips(outcome);
    call.deliver();
    return outcome;
  }

  template <class Value, class Space>
  Outcome exchange(detail::CopiedCall<Value, Space>& call, const Call& facts, bool is_repair) {
    if (!state_) {
      this->agree(call, true);
      if (this->ranks() == 1) {
        if (!is_repair) this->run_alone(call);
        return {.contributors = 1};
      }
      this->core().communicate([&] {
        state_ = std::make_unique<DeadlineState>(settings_, this->port(), this->core().stats,
                                                 this->rank(), this->ranks());
      });
    }
    auto& launcher = this->template enter<Space>().launcher;
    Outcome outcome;
    in_round(call.job.signature, call.job.fault, [&] {
      detail::SlotState* const slot = is_repair ? state_to_repair() : this->state_for(call);
      outcome =
          detail::DeadlineExchange<Value, Space>{launcher, facts, *state_, slot, is_repair}.reduce(
              call.binding.compressor, call.output, lengths_, call.job.limit());
      launcher.reset();
    });
    if (call.job.input.components == 2) {
      for (Interval& range : state_->missing) range = {range.begin / 2, (range.end + 1) / 2};
    }
    return outcome;
  }

  /// The slot of the latest call, unless it has been reset or loaded since.
  detail::SlotState* state_to_repair() {
    if (!latest_) return nullptr;
    const std::int64_t slot = latest_->slot;
    auto& core = this->core();
    const detail::SlotState* const found = core.slots.find(slot);
    return found != nullptr && found->was_used ? &core.slots.open(slot, found->layout) : nullptr;
  }

  /// `InvalidArgument` and `Mismatch` leave the collective usable, and so does a lack of memory
  /// before any rank can have the whole result. Any other exception ends it, on all ranks.
  void in_round(const detail::Signature& signature, const std::string& fault,
                detail::FunctionRef<void()> work) {
    const auto describe = [&] { return signature.describe(); };
    const detail::FunctionRef<std::string()> words{describe};
    std::exception_ptr refusal;
    this->set_at_rest(false);
    // A round that throws counts as a call, since on a strict peer it may have been one.
    this->core().number = signature.number + 1;
    this->core().communicate([&] {
      try {
        state_->transfers.begin(signature.fingerprint(), words, fault);
        state_->has_sent_results = false;
        try {
          work();
        } catch (const std::exception& error) {
          if (!detail::is_out_of_memory(error) || state_->has_sent_results) throw;
          state_->transfers.refuse(detail::text(signature.action, ": ", error.what()));
        }
      } catch (const Mismatch&) {
        refusal = std::current_exception();
      } catch (const InvalidArgument&) {
        refusal = std::current_exception();
      } catch (const TransportError&) {
        throw;
      } catch (const std::exception& error) {
        state_->transfers.give_up(error.what());
        throw;
      }
    });
    if (refusal) std::rethrow_exception(refusal);
    this->core().number = signature.number;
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
    if (!state_) return Base::meet(action);
    this->enter();
    in_round(signature, {}, [&] { state_->transfers.meet(is_last); });
    this->set_at_rest(true);
  }

  Deadline settings_;
  std::unique_ptr<DeadlineState> state_;
  std::optional<Latest> latest_;
  detail::PodVector<std::size_t> lengths_;  // Of the latest call's tensors, if it had several.
  int skips_ = 0;
};

}  // namespace qcomm
