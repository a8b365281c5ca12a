#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/detail/engine/polled/push_sum.hpp>
#include <qcomm/detail/engine/polled/run_collective.hpp>
#include <qcomm/detail/engine/polled/shard_exchange.hpp>
#include <qcomm/detail/protocols/graphs.hpp>
#include <utility>
#include <vector>

namespace qcomm {

/// Averages a model over the ranks, bit by bit. Only the first call waits for anyone, and ranks may
/// make different numbers of calls. Calls must be alike until `flush(model)`. It takes the buffers
/// of any `Allreduce`.
template <class C, class T, class Instance>
class Allreduce<C, Gossip, T, Instance> : public detail::RunCollective<C, T, Instance> {
  using Base = detail::RunCollective<C, T, Instance>;

 public:
  Allreduce(C compressor, const Gossip& settings, T transport, Instance instance = {})
      : Base{std::move(compressor), settings.describe(), std::move(transport), std::move(instance)},
        neighbours_{detail::neighbours(settings, this->rank(), this->ranks())} {}

  /// Replaces the model with this rank's estimate of the mean. What the caller has added to it
  /// since the last call is added to the ranks' total.
  template <class Buffer>
  Outcome mean(Buffer&& model, const CallOptions& options = {}) {
    const detail::StandardFloatEnvironment environment;
    auto call = this->open("mean", model, options);
    const bool is_first = this->enter(call, least_window);
    if (this->ranks() == 1) return count({.contributors = 1, .weight = 1});
    if (is_first)
      state_ =
          std::make_unique<detail::GossipState>(neighbours_, this->ranks(), this->core().number);
    int messages = 0;
    this->in_run([&] {
      poll();
      with_push_sum(call, [&](auto& push_sum) {
        messages = push_sum.absorb(is_first, false);
        push_sum.push();
      });
    });
    call.staging->scatter();
    return count({.contributors = 1 + messages, .weight = state_->weight});
  }

  /// Moves messages that are too long to leave within a call. It never waits.
  void progress() {
    this->home();
    if (state_) this->in_run([&] { poll(); });
  }

  /// Returns once every rank has called it. What was in flight is kept for the next call.
  void flush() {
    settle();
    this->meet("flush");
  }

  /// Also ends the run, and writes the exact mean, with the same bits on all ranks. That takes one
  /// exchange without compression.
  template <class Buffer>
  Outcome flush(Buffer&& model) {
    const detail::StandardFloatEnvironment environment;
    settle();
    auto call = this->open("flush", model, {});
    if (!this->is_running()) {
      this->enter(call, least_window);
    } else {
      if (call.fault.empty() && !this->has_same_buffer(call.signature)) {
        call.fault =
            detail::text(call.signature.describe(), " needs the buffer of ", this->run_words());
      }
      this->agree(*call.work, call.signature, call.fault, false);
    }
    if (this->ranks() != 1) {
      this->in_run([&] { average(call); });
      call.staging->scatter();
    }
    state_.reset();
    this->end_run();
    ++this->core().number;
    return count({.contributors = this->ranks(), .weight = 1});
  }

  /// Flushes and frees the memory; later calls throw.
  void close() {
    if (this->core().session.is_closed()) return;
    settle();
    this->meet("close");
    state_.reset();
    this->release();
  }

  /// These two need `flush(model)` first.
  [[nodiscard]] std::vector<std::byte> save() const {
    if (this->is_running()) throw InvalidArgument("save: call flush(model) first");
    return Base::save();
  }

  template <class Saved>
  void load(const Saved& bytes) {
    if (this->is_running()) throw InvalidArgument("load: call flush(model) first");
    Base::load(bytes);
  }

  [[nodiscard]] Stats stats() const { return this->stats_with(state_ ? state_->bytes() : 0); }

 private:
  /// In packets. Credits return only once a call, so this much can go to a neighbour in each.
  static constexpr std::size_t least_window = 128;

  Outcome count(const Outcome& outcome) {
    ++this->own_stats().calls;
    return outcome;
  }

  void poll() {
    this->channel().poll();
    state_->read_notes(this->channel());
    state_->keep_in_touch(this->channel());
  }

  /// Leaves the estimate in the call's values.
  template <class Value, class Space, class Work>
  void with_push_sum(detail::PolledCall<Value, Space>& call, const Work& work) {
    auto coder = this->coder_for(call);
    constexpr bool is_lossless =
        std::is_same_v<decltype(coder), detail::StackCoder<Uncompressed, Value, Space>>;
    detail::PushSum<Value, Space> push_sum{*state_,         this->channel(), *call.work, coder,
                                           this->message(), call.values(),   is_lossless};
    work(push_sum);
    push_sum.write_estimate();
  }

  void settle() {
    this->home();
    if (!state_) return;
    this->in_run([&] {
      this->channel().tell_all(detail::Subject::flush, 0);
      this->channel().settle();
      state_->read_notes(this->channel());
      for (auto& edge : state_->edges) {
        edge.has_flushed = false;
        edge.since = this->channel().now();
      }
    });
  }

  template <class Value, class Space>
  void average(detail::PolledCall<Value, Space>& call) {
    if (state_) with_push_sum(call, [](auto& push_sum) { push_sum.absorb(false, true); });
    std::vector<int> all(static_cast<std::size_t>(this->ranks()));
    std::iota(all.begin(), all.end(), 0);
    // The weights add up to the number of ranks.
    const double share = (state_ ? state_->weight : 1) / this->ranks();
    const detail::Roster roster{this->core().number, all, all, all, share};
    const Uncompressed plain;
    detail::StackCoder<Uncompressed, Value, Space> coder{plain, call.work->launcher,
                                                         this->own_stats(), this->ranks()};
    detail::ShardExchange<Value, Space> exchange{this->channel(), *call.work, coder,
                                                 this->message()};
    exchange.reduce(roster, call.values(), 1);
    exchange.read(roster, call.values());
    this->channel().settle();
  }

  std::vector<int> neighbours_;
  std::unique_ptr<detail::GossipState> state_;
};

}  // namespace qcomm
