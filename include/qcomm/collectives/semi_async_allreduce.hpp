#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/detail/engine/polled/run_collective.hpp>
#include <qcomm/detail/engine/polled/shard_exchange.hpp>
#include <qcomm/detail/protocols/stragglers/rounds.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

/// An allreduce that goes on without slow ranks. Each call, and each `catch_up`, writes the next of
/// a sequence of results that is the same on all ranks. The calls up to a flush form a run, and
/// must have the same operation, options, length and element type. It takes the buffers of any
/// `Allreduce`.
template <class C, class T, class Instance>
class Allreduce<C, SemiAsync, T, Instance> : public detail::RunCollective<C, T, Instance> {
  using Base = detail::RunCollective<C, T, Instance>;
  using Rounds = detail::Rounds<typename Base::PortType>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  Allreduce(C compressor, const SemiAsync& settings, T transport, Instance instance = {})
      : Base{std::move(compressor), settings.describe(), std::move(transport), std::move(instance)},
        settings_{settings} {
    settings.validate(this->ranks());
  }

  /// Contributes the buffer to the next round that closes, and replaces it with the oldest result
  /// that this rank has not had: the weighted sum of that round's contributions. The first call
  /// throws what a call of any `Allreduce` throws. After that, any error is thrown on every rank
  /// and ends the collective.
  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, buffer, options);
  }

  /// A `sum` that writes to `output`, and leaves `input` as it is.
  template <class In, detail::SecondBuffer Out>
  Outcome sum(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce(Operation::sum, input, output, options);
  }

  /// Like `sum`, but a result is divided by its `Outcome::weight`.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, buffer, options);
  }

  /// A `mean` that writes to `output`, and leaves `input` as it is.
  template <class In, detail::SecondBuffer Out>
  Outcome mean(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce(Operation::mean, input, output, options);
  }

  /// The mean of `micro_batches` gradients, each counted exactly once, which the ranks share by
  /// their speed. `compute(i)` overwrites the buffer with the i-th, on any rank. A rank that is
  /// behind computes nothing, so this needs no `catch_up`. If `compute` throws, all ranks do.
  template <class Buffer, class Compute>
  Outcome mean_of(Buffer&& buffer, std::size_t micro_batches, Compute&& compute,
                  const CallOptions& options = {}) {
    if (std::exchange(batches_, micro_batches) != micro_batches || action_.empty()) {
      action_ = detail::text("mean_of ", micro_batches, " micro-batches");
    }
    auto& call = this->open(Operation::sum, action_, buffer, buffer, options);
    if (micro_batches == 0 || micro_batches > std::size_t{1} << 20) {
      call.job.fault = action_ + ": use 1 to 2^20";
    } else if (settings_.quorum != 0 || settings_.backups != 0) {
      call.job.fault = "mean_of takes every micro-batch, so it can have no quorum and no backups";
    }
    begin(call, micro_batches);
    const auto operand = detail::Operand::of(buffer);
    return add_up(call, micro_batches, [&](std::size_t batch) {
      compute(batch);
      const StandardEnvironment environment;
      call.gather_again(operand);
    });
  }

  /// If this rank is behind, writes the next result without contributing. Call it until it returns
  /// nothing, after each call and after `flush()`. It throws `InvalidArgument`, on this rank
  /// alone, unless the buffer is like the run's.
  template <class Buffer>
  std::optional<Outcome> catch_up(Buffer&& buffer) {
    this->enter();
    if (this->is_running()) this->in_run([&] { rounds_->look_ahead(); });
    if (behind() == 0) return std::nullopt;
    auto& call = open_again("catch_up", buffer);
    Outcome outcome;
    this->in_run([&] { outcome = finish(call, std::nullopt, this->is_running()); });
    return outcome;
  }

  /// Optional: says what share of its step this rank has done, so that the others need not wait to
  /// find out that it is slow. It also moves what is queued for ranks that are behind. It
  /// throws `InvalidArgument` unless `done` is from 0 to 1.
  void progress(double done = 0) {
    if (!(done >= 0 && done <= 1)) {
      throw InvalidArgument(detail::text("progress: done is ", done, "; use 0 to 1"));
    }
    this->enter();
    if (this->is_running()) this->in_run([&] { rounds_->progress(done); });
  }

  /// Returns each rank's speed, as of the latest round that this rank has heard of. It is empty
  /// before the first call.
  [[nodiscard]] std::span<const Pace> paces() const {
    return rounds_ ? rounds_->paces() : std::span<const Pace>{};
  }

  /// Ends the run. It returns once every rank has called it and all contributions are in results.
  /// The results that this rank has not had are kept for `catch_up`.
  void flush() {
    end([] {});
    this->meet("flush");
  }

  /// Like `flush()`, but it writes each result to `buffer` as it comes, and calls `apply(outcome)`.
  /// So memory stays bounded however long the others go on. It needs the buffer that `catch_up`
  /// needs.
  template <class Buffer, class Apply>
  void flush(Buffer&& buffer, Apply&& apply) {
    if (!rounds_) return flush();
    auto& call = open_again("flush", buffer);
    const auto drain = [&] {
      while (behind() != 0) apply(finish(call, std::nullopt, false));
    };
    end(drain);
    this->meet("flush");
  }

  /// Flushes and frees the memory, with any results that were not fetched; later calls throw.
  void close() {
    if (this->core().is_closed()) return;
    end([] {});
    this->meet("close");
    rounds_.reset();
    this->release();
  }

  /// As in any collective, but it throws `InvalidArgument` unless a flush came first and all
  /// results have been fetched. After a failure it needs neither: it returns the residuals as the
  /// last round that this rank finished has left them, with the count of calls before the run.
  [[nodiscard]] std::vector<std::byte> save() const {
    if (!this->core().has_failed()) require_rest("save");
    return Base::save();
  }

  /// As in any collective, but it throws `InvalidArgument` unless a flush came first and all
  /// results have been fetched, and `TransportError` after a failure.
  template <class Saved>
  void load(const Saved& bytes) {
    require_rest("load");
    Base::load(bytes);
  }

  /// As in any collective, but it needs what `load` needs.
  template <class States>
  void load_all(const States& states) {
    require_rest("load_all");
    Base::load_all(states);
  }

  /// Returns what this rank has sent and spent so far. It sends nothing.
  [[nodiscard]] Stats stats() const { return this->stats_with(0); }

 private:
  using StandardEnvironment = detail::StandardFloatEnvironment;

  [[nodiscard]] std::size_t behind() const { return rounds_ ? rounds_->behind() : 0; }

  void require_rest(const char* action) const {
    this->core().require_no_failure();
    if (!this->is_running() && behind() == 0) return;
    throw InvalidArgument(
        detail::text(action, ": flush first, and fetch the results that are left"));
  }

  template <class In, class Out>
  Outcome reduce(Operation operation, In& input, Out& output, const CallOptions& options) {
    auto& call = this->open(operation, detail::name_of(operation), input, output, options);
    begin(call, 0);
    Outcome outcome;
    this->in_run([&] { outcome = finish(call, rounds_->offer(), false); });
    return outcome;
  }

  template <class Value, class Space>
  void begin(detail::CopiedCall<Value, Space>& call, std::size_t batches) {
    detail::Job& job = call.job;
    if (job.fault.empty() && !this->is_running() && behind() != 0 &&
        (!this->is_same_call(job.signature) || std::cmp_greater(behind(), settings_.staleness))) {
      job.fault = detail::text(behind(),
                               " results from before the flush are left; fetch them with catch_up");
    }
    this->check_slot(call);
    if (!this->join_run(call)) return;
    this->in_run([&] {
      if (!rounds_) rounds_ = std::make_unique<Rounds>(settings_, this->channel());
      rounds_->begin(this->core().number, batches, call.output.size_bytes());
    });
    operation_ = job.operation;
    divisor_ = batches != 0 ? 1 : operation_ == Operation::mean ? this->ranks() : 0;
    options_ = {job.given_shape, job.signature.slot};
    shape_ = job.shape;
  }

  /// `compute(batch)` leaves a micro-batch's values in the call's buffer.
  template <class Value, class Space>
  Outcome add_up(detail::CopiedCall<Value, Space>& call, std::size_t batches,
                 detail::FunctionRef<void(std::size_t)> compute) {
    auto& work = this->template enter<Space>();
    Outcome outcome;
    this->in_run([&] {
      auto* const total = reinterpret_cast<Value*>(work.messages.reserve(call.output.size_bytes()));
      bool is_first = true;
      const auto joined = rounds_->work([&](std::size_t batch) {
        compute(batch);
        detail::add_scaled(work.space, total, std::span<const Value>{call.output},
                           1 / static_cast<Value>(batches), std::exchange(is_first, false));
      });
      work.launcher.copy(call.output.data(), total, call.output.size());
      outcome = finish(call, joined, false);
    });
    return outcome;
  }

  /// For a call that only fetches results. It has the slot and the shape of the run.
  template <class X>
  auto& open_again(std::string_view name, X& x) {
    auto& call = this->open(operation_, name, x, x, {});
    if (call.job.fault.empty() && !this->has_same_buffer(call.job.signature)) {
      call.job.fault =
          detail::text(call.job.signature.describe(), " needs the buffer of ", this->run_words());
    }
    this->check_order(call.job);
    call.job.given_shape = options_.shape;
    call.job.shape = shape_;
    call.job.signature.slot = options_.slot;
    this->check_slot(call);
    if (!call.job.fault.empty()) throw InvalidArgument(call.job.fault);
    return call;
  }

  /// `mean_of` divides its inputs before it adds them, so it keeps what is owed in other units than
  /// `mean` does.
  template <class Value, class Space>
  detail::SlotState* state_of(const detail::CopiedCall<Value, Space>& call) {
    detail::SlotState* const state = this->state_for(call);
    const int before = state != nullptr ? std::exchange(state->divisor, divisor_) : 0;
    if (before == 0 || divisor_ == 0 || before == divisor_) return state;
    const Space& space = this->template enter<Space>().space;
    detail::each_owed<Value>(*state, space, [&](std::span<Value> owed) {
      detail::multiply(space, owed, static_cast<Value>(divisor_) / static_cast<Value>(before));
    });
    return state;
  }

  /// Takes part in the round that this rank has `joined`, if any, and hands out the oldest result.
  /// With `tells`, the other ranks hear of that.
  template <class Value, class Space>
  Outcome finish(detail::CopiedCall<Value, Space>& call, std::optional<std::uint64_t> joined,
                 bool tells) {
    const StandardEnvironment environment;
    const std::uint64_t next = rounds_->consumed();
    const auto take_part = [&](std::uint64_t round, bool joins) {
      const detail::Participants& participants = rounds_->participants(round);
      const Call facts{operation_, this->rank(), this->ranks(), this->ranks() - 1, round, shape_};
      const double divisor = operation_ == Operation::mean ? participants.total_weight : 1;
      detail::ShardExchange<Value, Space>{this->channel(), this->template enter<Space>(),
                                          this->message(), participants,
                                          facts,           state_of(call)}
          .take_part(call.binding.compressor, call.output, {joins, round == next, divisor},
                     this->lengths(), call.job.limit());
      if (joins) rounds_->resume_work();
    };
    if (this->ranks() == 1) this->run_alone(call);
    if (this->ranks() != 1 && joined) take_part(*joined, true);
    if (this->ranks() != 1 && joined != next) take_part(next, false);

    const detail::Participants& participants = rounds_->participants(next);
    call.deliver();
    rounds_->consume(tells);
    ++this->core().stats.calls;
    return {.contributors = static_cast<int>(participants.contributors.size()),
            .weight = participants.total_weight,
            .staleness = participants.staleness};
  }

  void end(detail::FunctionRef<void()> meanwhile) {
    this->enter();
    if (!rounds_) return;
    const bool was_running = this->is_running();
    this->in_run([&] {
      if (was_running) rounds_->flush(meanwhile);
      meanwhile();
      this->channel().settle();  // Where the others hear it if that has thrown.
    });
    if (!was_running) return;
    this->core().number = rounds_->decided();
    this->end_run();
  }

  SemiAsync settings_;
  std::unique_ptr<Rounds> rounds_;
  std::string action_;
  std::size_t batches_ = 0;
  Operation operation_ = Operation::sum;  // These four are of the latest run.
  int divisor_ = 0;                       // As in `SlotState`.
  CallOptions options_;
  Shape shape_;  // In row-major order.
};

}  // namespace qcomm
