#pragma once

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
/// a sequence of results that is the same on all ranks. Calls must be alike until a flush. It takes
/// the buffers of any `Allreduce`.
template <class C, class T, class Instance>
class Allreduce<C, SemiAsync, T, Instance> : public detail::RunCollective<C, T, Instance> {
  using Base = detail::RunCollective<C, T, Instance>;

 public:
  Allreduce(C compressor, const SemiAsync& settings, T transport, Instance instance = {})
      : Base{std::move(compressor), settings.describe(), std::move(transport), std::move(instance)},
        settings_{settings} {
    settings.validate(this->ranks());
  }

  /// A result is the weighted sum of its round's contributions.
  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, options);
  }

  /// A result is that sum over `Outcome::weight`.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, options);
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
    auto call = this->open(action_, buffer, options);
    if (micro_batches == 0 || micro_batches > std::size_t{1} << 20) {
      call.fault = action_ + ": use 1 to 2^20";
    } else if (settings_.quorum != 0 || settings_.backups != 0) {
      call.fault = "mean_of takes every micro-batch, so it can have no quorum and no backups";
    }
    begin(call, micro_batches, false);
    Outcome outcome;
    this->in_run([&] {
      using Value = typename decltype(call)::Value;
      const std::size_t count = call.values().size();
      const std::span total{
          reinterpret_cast<Value*>(call.work->messages.reserve(count * sizeof(Value))), count};
      bool is_first = true;
      const auto joined = rounds_->work([&](std::size_t batch) {
        compute(batch);
        const StandardEnvironment environment;
        call.staging->gather(buffer);
        if (call.values().size() != count) throw InvalidArgument("compute has resized the buffer");
        detail::add_scaled(call.work->space, total.data(), std::span<const Value>{call.values()},
                           1 / static_cast<Value>(micro_batches), std::exchange(is_first, false));
      });
      outcome = finish(call, total, joined);
    });
    return outcome;
  }

  /// If this rank is behind, writes the next result without contributing. Call it until it returns
  /// nothing, after each call and after `flush()`.
  template <class Buffer>
  std::optional<Outcome> catch_up(Buffer&& buffer) {
    this->home();
    if (this->is_running()) this->in_run([&] { rounds_->look_ahead(); });
    if (behind() == 0) return std::nullopt;
    auto call = open_again("catch_up", buffer);
    Outcome outcome;
    this->in_run([&] { outcome = deliver(call, this->is_running()); });
    return outcome;
  }

  /// Optional: says what share of its step this rank has done, so that the others need not wait to
  /// find out that it is slow. It also moves what is queued for ranks that are behind.
  void progress(double done = 0) {
    if (!(done >= 0 && done <= 1)) {
      throw InvalidArgument(detail::text("progress: done is ", done, "; use 0 to 1"));
    }
    this->home();
    if (this->is_running()) this->in_run([&] { rounds_->progress(done); });
  }

  /// By rank, as of the latest round that this rank has heard of. Empty before the first call.
  [[nodiscard]] std::span<const Pace> paces() const {
    return rounds_ ? rounds_->paces() : std::span<const Pace>{};
  }

  /// Returns once every rank has called it, with all contributions in results. Those that this rank
  /// has not had are kept for `catch_up`.
  void flush() {
    end([] {});
    this->meet("flush");
  }

  /// The same, but it writes each result as it comes and calls `apply(outcome)`. So memory stays
  /// bounded however long the others go on.
  template <class Buffer, class Apply>
  void flush(Buffer&& buffer, Apply&& apply) {
    if (!rounds_) return flush();
    auto call = open_again("flush", buffer);
    const auto drain = [&] {
      while (behind() != 0) apply(deliver(call, false));
    };
    end(drain);
    this->meet("flush");
  }

  /// Flushes and frees the memory, with any results that were not fetched; later calls throw.
  void close() {
    if (this->core().session.is_closed()) return;
    end([] {});
    this->meet("close");
    rounds_.reset();
    this->release();
  }

  /// These two need a flush first, and all results fetched.
  [[nodiscard]] std::vector<std::byte> save() const {
    require_rest("save");
    return Base::save();
  }

  template <class Saved>
  void load(const Saved& bytes) {
    require_rest("load");
    Base::load(bytes);
  }

  [[nodiscard]] Stats stats() const { return this->stats_with(0); }

 private:
  using StandardEnvironment = detail::StandardFloatEnvironment;

  [[nodiscard]] std::size_t behind() const { return rounds_ ? rounds_->behind() : 0; }

  void require_rest(const char* action) const {
    if (!this->is_running() && behind() == 0) return;
    throw InvalidArgument(
        detail::text(action, ": flush first, and fetch the results that are left"));
  }

  template <class X>
  Outcome reduce(Operation operation, X& x, const CallOptions& options) {
    auto call = this->open(detail::action_of(operation), x, options);
    begin(call, 0, operation == Operation::mean);
    Outcome outcome;
    this->in_run([&] { outcome = finish(call, call.values(), rounds_->offer()); });
    return outcome;
  }

  template <class Value, class Space>
  void begin(detail::PolledCall<Value, Space>& call, std::size_t batches, bool divides) {
    if (call.fault.empty() && !this->is_running() && behind() != 0 &&
        (!this->is_same_call(call.signature) || std::cmp_greater(behind(), settings_.staleness))) {
      call.fault = detail::text(
          behind(), " results from before the flush are left; fetch them with catch_up");
    }
    this->check_slot(call);
    if (!this->enter(call)) return;
    if (!rounds_) rounds_ = std::make_unique<detail::Rounds>(settings_, this->channel());
    rounds_->begin(this->core().number, batches, call.values().size_bytes());
    divides_ = divides;
  }

  template <class X>
  auto open_again(std::string_view action, X& x) {
    auto call = this->open(action, x, {});
    if (!call.fault.empty()) throw InvalidArgument(call.fault);
    if (!this->has_same_buffer(call.signature)) {
      throw InvalidArgument(
          detail::text(call.signature.describe(), " needs the buffer of ", this->run_words()));
    }
    return call;
  }

  template <class Value, class Space>
  Outcome finish(detail::PolledCall<Value, Space>& call, std::span<Value> values,
                 std::optional<std::uint64_t> joined) {
    const StandardEnvironment environment;
    if (this->ranks() == 1) {
      if (values.data() != call.values().data())
        call.work->launcher.copy(call.values().data(), values.data(), values.size());
    } else if (joined) {
      const detail::Roster& roster = rounds_->roster(*joined);
      std::span<Value> residual;
      if constexpr (detail::FeedsBack<C>) {
        residual = this->slot_of(call).template array<Value>(0, call.work->space, values.size());
      }
      auto coder = this->coder_for(call);
      detail::ShardExchange<Value, Space>{this->channel(), *call.work, coder, this->message()}
          .reduce(roster, values, divides_ ? roster.total_weight : 1, residual);
      rounds_->adjourn();
    }
    return deliver(call, false);
  }

  template <class Value, class Space>
  Outcome deliver(detail::PolledCall<Value, Space>& call, bool tells) {
    const StandardEnvironment environment;
    const detail::Roster& roster = rounds_->roster(rounds_->consumed());
    if (this->ranks() != 1) {
      auto coder = this->coder_for(call);
      detail::ShardExchange<Value, Space>{this->channel(), *call.work, coder, this->message()}.read(
          roster, call.values());
    }
    call.staging->scatter();
    rounds_->consume(tells);
    ++this->own_stats().calls;
    return {.contributors = static_cast<int>(roster.contributors.size()),
            .weight = roster.total_weight,
            .staleness = roster.staleness};
  }

  void end(detail::FunctionRef<void()> meanwhile) {
    this->home();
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
  std::unique_ptr<detail::Rounds> rounds_;
  std::string action_;
  std::size_t batches_ = 0;
  bool divides_ = false;
};

}  // namespace qcomm
