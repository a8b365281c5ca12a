#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/detail/engine/polled/collective.hpp>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail {

/// What `SemiAsync` and `Gossip` share. A run is the series of calls up to a flush. Its first call
/// waits for every rank. All its calls must have the same signature, since any of them may be
/// combined with any call of another rank.
template <class C, class T, class Instance>
class RunCollective : public PolledCollective<C, T, Instance> {
  using Base = PolledCollective<C, T, Instance>;

 protected:
  using Channel = ReliableChannel<typename Base::PortType>;

  RunCollective(C compressor, const std::string& reducer, T&& transport, Instance instance)
      : Base{std::move(compressor), reducer, std::move(transport), std::move(instance)} {
    const C& stack = this->core().compressor;
    refuse_markers(reducer.c_str(), stack);
    validate(stack, Call{Operation::copy, this->rank(), this->ranks()});
  }

  [[nodiscard]] bool is_running() const { return is_running_; }
  [[nodiscard]] Channel& channel() const { return *channel_; }
  [[nodiscard]] std::vector<std::byte>& message() { return message_; }  ///< Memory to reuse.

  /// Whether the call has the buffer of the latest run.
  [[nodiscard]] bool has_same_buffer(const Signature& signature) const {
    return buffer_print_of(signature) == buffer_print_;
  }

  [[nodiscard]] bool is_same_call(const Signature& signature) const {
    return print_of(signature) == call_print_;
  }
  [[nodiscard]] const std::string& run_words() const { return words_; }

  /// The lengths of the latest run's tensors, if each is compressed by itself.
  [[nodiscard]] std::span<const std::size_t> lengths() const { return lengths_; }

  /// Records a fault if a list has the run's lengths, but Views of other shapes in their places.
  void check_order(Job& job) const {
    if (!job.fault.empty() || !has_same_buffer(job.signature)) return;
    for (std::size_t t = 0; t < std::min(shapes_.size(), job.input.tensors.size()); ++t) {
      const Shape& shape = job.input.tensors[t].shape;
      if (shape == shapes_[t] || shape.dimensions() == 0 || shapes_[t].dimensions() == 0) continue;
      job.fault = text(job.signature.action, ": tensor ", t, " is shaped ", detail::describe(shape),
                       ", but was ", detail::describe(shapes_[t]),
                       " when the run began; keep a list in one order");
      return;
    }
  }

  /// Checks a call, and returns whether it begins a run.
  template <class Value, class Space>
  bool join_run(CopiedCall<Value, Space>& call, std::size_t least_window = 0) {
    Job& job = call.job;
    if (is_running_) {
      check_order(job);
      if (job.fault.empty() && is_same_call(job.signature)) return false;
      in_run([&] {
        if (!job.fault.empty()) throw InvalidArgument(job.fault);
        throw Mismatch(text("calls must be alike until a flush, but rank ", this->rank(),
                            " called ", job.signature.describe(), " after ", words_));
      });
    }
    this->agree(call, false);
    if (!channel_) {
      this->core().communicate([&] {
        channel_ = std::make_unique<Channel>(this->port(), this->core().stats, this->rank(),
                                             this->ranks(), least_window);
      });
    }
    in_run([&] {
      words_ = job.signature.describe();
      lengths_ = job.by_tensor ? job.input.lengths : PodVector<std::size_t>{};
      shapes_.clear();
      for (const RawTensor& tensor : job.input.tensors) shapes_.push_back(tensor.shape);
    });
    call_print_ = print_of(job.signature);
    buffer_print_ = buffer_print_of(job.signature);
    return is_running_ = true;
  }

  /// Runs `work`. The ranks may be in different calls, so they cannot all reject the same one: if
  /// `work` throws, the collective fails on every rank.
  void in_run(FunctionRef<void()> work) {
    this->set_at_rest(false);
    this->core().communicate([&] {
      try {
        work();
      } catch (const std::exception& error) {
        channel_->give_up(error);
        throw;
      } catch (...) {
        channel_->give_up(Error{"an unknown exception"});
        throw;
      }
    });
    this->set_at_rest(channel_ && channel_->is_settled());
  }

  void end_run() { is_running_ = false; }

  void release() {
    channel_.reset();
    message_ = {};
    is_running_ = false;
    Base::release();
  }

  [[nodiscard]] Stats stats_with(std::size_t bytes) const {
    return Base::stats_with(bytes + message_.capacity() + (channel_ ? channel_->bytes() : 0));
  }

 private:
  static std::uint64_t print_of(Signature signature) {
    signature.number = 0;
    return signature.fingerprint();
  }

  static std::uint64_t buffer_print_of(Signature signature) {
    signature.action = {};
    signature.shape = {};
    signature.slot = 0;
    return print_of(signature);
  }

  std::unique_ptr<Channel> channel_;
  std::vector<std::byte> message_;
  std::string words_;
  PodVector<std::size_t> lengths_;
  PodVector<Shape> shapes_;
  std::uint64_t call_print_ = 0;
  std::uint64_t buffer_print_ = 0;
  bool is_running_ = false;
};

}  // namespace qcomm::detail
