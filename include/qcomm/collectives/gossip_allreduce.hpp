#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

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
#include <qcomm/detail/util/compressor_traits.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm {

template <class C>
struct ErrorFeedback;

/// Averages a model over the ranks gradually, over many calls. Only the first call waits for other
/// ranks, and ranks may make different numbers of calls. The calls up to `flush(model)` form a run,
/// and must have the same options, length and element type. It takes the buffers of any
/// `Allreduce`.
template <class C, class T, class Instance>
class Allreduce<C, Gossip, T, Instance> : public detail::RunCollective<C, T, Instance> {
  using Base = detail::RunCollective<C, T, Instance>;
  using GossipState = detail::GossipState<typename Base::PortType>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work. Sends nothing.
  Allreduce(C compressor, const Gossip& settings, T transport, Instance instance = {})
      : Base{std::move(compressor), settings.describe(), std::move(transport), std::move(instance)},
        neighbours_{detail::neighbours(settings, this->rank(), this->ranks())} {}

  /// Replaces the model with this rank's estimate of the mean. What the caller has added to it
  /// since the last call is added to the ranks' total. The first call throws what a call of any
  /// `Allreduce` throws. After that, any error is thrown on every rank and ends the collective.
  template <class Buffer>
  Outcome mean(Buffer&& model, const CallOptions& options = {}) {
    return mean(model, model, options);
  }

  /// A `mean` that writes the estimate to `output`, and leaves `input` as it is. The next input
  /// should be that estimate plus the caller's change.
  template <class In, detail::SecondBuffer Out>
  Outcome mean(In&& input, Out&& output, const CallOptions& options = {}) {
    const detail::StandardFloatEnvironment environment;
    auto& call = this->open(Operation::mean, "mean", input, output, options, may_borrow());
    const bool is_first = this->join_run(call, least_window);
    int messages = 0;
    if (this->ranks() != 1) {
      this->in_run([&] {
        if (is_first) {
          state_ = std::make_unique<GossipState>(neighbours_, this->ranks(), this->core().number,
                                                 call.output.size(), this->lengths());
        }
        poll();
        mix(call, call.output, [&](auto& push_sum) {
          messages = push_sum.absorb(is_first, false);
          push_sum.push();
        });
      });
    }
    call.deliver();
    return count({.contributors = 1 + messages, .weight = state_ ? state_->least_weight() : 1});
  }

  /// Continues to send the messages that were too long to leave within a call. It never waits.
  void progress() {
    this->enter();
    if (state_) this->in_run([&] { poll(); });
  }

  /// Returns once every rank has called it. What was in flight is kept for the next call.
  void flush() {
    settle();
    this->meet("flush");
  }

  /// Flushes, ends the run, and writes the exact mean, with the same bits on all ranks. That takes
  /// one exchange without compression. It throws `InvalidArgument` unless the buffer is like the
  /// run's.
  template <class Buffer>
  Outcome flush(Buffer&& model) {
    const detail::StandardFloatEnvironment environment;
    settle();
    auto& call = this->open(Operation::mean, "flush", model, model, {}, state_ && may_borrow());
    if (!this->is_running()) {
      this->join_run(call, least_window);
    } else {
      detail::Job& job = call.job;
      if (job.fault.empty() && !this->has_same_buffer(job.signature)) {
        job.fault =
            detail::text(job.signature.describe(), " needs the buffer of ", this->run_words());
      }
      this->check_order(job);
      this->agree(call, false);
    }
    if (this->ranks() != 1) {
      this->in_run([&] { average(call); });
      call.deliver();
    }
    state_.reset();
    this->end_run();
    ++this->core().number;
    return count({.contributors = this->ranks(), .weight = 1});
  }

  /// Flushes and frees the memory; later calls throw.
  void close() {
    if (this->core().is_closed()) return;
    settle();
    this->meet("close");
    state_.reset();
    this->release();
  }

  /// As in any collective, but it throws `InvalidArgument` until `flush(model)` or a failure has
  /// ended the run.
  [[nodiscard]] std::vector<std::byte> save() const {
    if (!this->core().has_failed()) require_rest("save");
    return Base::save();
  }

  /// As in any collective, but it throws `InvalidArgument` until `flush(model)` has ended the run,
  /// and `TransportError` after a failure.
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

  /// As in any collective, but it needs what `load` needs: during a run, the other ranks and the
  /// messages in flight hold parts of the model in the old scale.
  void rescale(double factor) {
    require_rest("rescale");
    Base::rescale(factor);
  }

  /// Returns what this rank has sent and spent so far. It sends nothing.
  [[nodiscard]] Stats stats() const { return this->stats_with(state_ ? state_->bytes() : 0); }

 private:
  /// In packets. Credits return only once a call, so this much can go to a neighbour in each.
  static constexpr std::size_t least_window = 128;

  static constexpr Uncompressed plain{};

  /// No mass is lost, so the residual of error feedback would be a model's worth of zeros.
  template <class Inner>
  static const Inner* without_feedback(const ErrorFeedback<Inner>* stack) {
    return &stack->compressor;
  }

  template <class Stack>
  static const Stack* without_feedback(const Stack* stack) {
    return stack;
  }

  [[nodiscard]] const auto& stack() const { return *without_feedback(&this->core().compressor); }

  /// Whether a call only reads its input, and writes its output once nothing more can fail.
  [[nodiscard]] bool may_borrow() const {
    return this->ranks() != 1 && !detail::keeps_state(stack());
  }

  void require_rest(const char* action) const {
    this->core().require_no_failure();
    if (this->is_running())
      throw InvalidArgument(detail::text(action, ": call flush(model) first"));
  }

  Outcome count(const Outcome& outcome) {
    ++this->core().stats.calls;
    return outcome;
  }

  void poll() {
    this->channel().poll();
    state_->read_control(this->channel());
    state_->keep_in_touch(this->channel());
  }

  /// Writes the estimate to `to`. The adaptors' state lasts as long as the run.
  template <class Value, class Space, class Work>
  void mix(detail::CopiedCall<Value, Space>& call, std::span<Value> to, const Work& work) {
    const Call facts{Operation::mean, this->rank(), this->ranks(), 0, this->core().number};
    detail::PushSum<Value, Space> push_sum{
        *state_,         this->channel(), this->template enter<Space>(),
        this->message(), facts,           &state_->adaptors};
    push_sum.mix(detail::view_of<Value, Space>(stack()), detail::view_of<Value, Space>(plain),
                 call.input, to, this->lengths(), [&] { work(push_sum); });
  }

  void settle() {
    this->enter();
    if (!state_) return;
    this->in_run([&] {
      this->channel().tell_all(detail::Tag::flush, 0);
      this->channel().settle();
      state_->read_control(this->channel());
      for (auto& edge : state_->edges) {
        edge.has_flushed = false;
        edge.since = this->channel().now();
      }
    });
  }

  template <class Value, class Space>
  void average(detail::CopiedCall<Value, Space>& call) {
    auto& work = this->template enter<Space>();
    if (!state_) {
      state_ = std::make_unique<GossipState>(neighbours_, this->ranks(), 0, call.output.size(),
                                             this->lengths());
      return add_up(call.output, work);
    }
    // The output may be the caller's own buffer, which must outlast a failure.
    const std::span<Value> values =
        may_borrow() ? state_->template estimate_on<Value>(work.space) : call.output;
    mix(call, values, [](auto& push_sum) { push_sum.absorb(false, true); });
    add_up(values, work);
    if (may_borrow()) work.launcher.copy(call.output.data(), values.data(), values.size());
  }

  /// Replaces the estimates with their weighted mean, a slice at a time.
  template <class Value, class Space>
  void add_up(std::span<Value> values, detail::Workspace<Space>& work) {
    const detail::ModelPieces& pieces = state_->pieces;
    for (std::size_t p = 0; p < pieces.all.size(); ++p) {
      // The weights add up to the number of ranks.
      detail::multiply(work.space, values.subspan(pieces.all[p].first, pieces.all[p].count),
                       static_cast<Value>(state_->weights[p] / this->ranks()));
    }
    detail::PodVector<int> all(static_cast<std::size_t>(this->ranks()));
    std::iota(all.begin(), all.end(), 0);
    detail::Participants participants{0, all, all, all, 1};
    for (std::size_t at = 0; at < values.size(); at += pieces.slice, ++participants.number) {
      detail::ShardExchange<Value, Space>{this->channel(), work, this->message(),
                                          participants,    {},   nullptr}
          .take_part(detail::view_of<Value, Space>(plain),
                     values.subspan(at, std::min(pieces.slice, values.size() - at)),
                     {.joins = true, .reads = true});
    }
    this->channel().settle();
  }

  detail::PodVector<int> neighbours_;
  std::unique_ptr<GossipState> state_;
};

}  // namespace qcomm
