#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/detail/engine/polled/collective.hpp>
#include <qcomm/detail/engine/polled/message_coder.hpp>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <string>
#include <vector>

namespace qcomm::detail {

/// What `SemiAsync` and `Gossip` share. Their calls come in runs: the first waits for every rank,
/// all are alike, since any may meet any other rank's, and a flush ends them.
template <class C, class T, class Instance>
class RunCollective : public PolledCollective<C, T, Instance> {
  using Base = PolledCollective<C, T, Instance>;

 protected:
  RunCollective(C compressor, const std::string& reducer, T&& transport, Instance instance)
      : Base{std::move(compressor), reducer, std::move(transport), std::move(instance)} {
    const C& stack = this->core().compressor;
    refuse_markers(reducer.c_str(), stack);
    validate(stack, Call{Operation::copy, this->rank(), this->ranks()});
    if (keeps_state(without_feedback(stack))) {
      throw InvalidArgument(text(reducer, " cannot use ", stack.describe(), ", which keeps state"));
    }
  }

  [[nodiscard]] bool is_running() const { return is_running_; }
  [[nodiscard]] ReliableChannel& channel() const { return *channel_; }
  [[nodiscard]] std::vector<std::byte>& message() { return message_; }

  /// Whether the call has the buffer of the latest run.
  [[nodiscard]] bool has_same_buffer(const Signature& signature) const {
    return buffer_print_of(signature) == buffer_print_;
  }

  [[nodiscard]] bool is_same_call(const Signature& signature) const {
    return print_of(signature) == call_print_;
  }
  [[nodiscard]] const std::string& run_words() const { return words_; }

  /// Checks a call, and returns whether it begins a run.
  template <class Value, class Space>
  bool enter(const PolledCall<Value, Space>& call, std::size_t least_window = 0) {
    if (is_running_) {
      if (call.fault.empty() && is_same_call(call.signature)) return false;
      in_run([&] {
        if (!call.fault.empty()) throw InvalidArgument(call.fault);
        throw Mismatch(text("calls must be alike until a flush, but rank ", this->rank(),
                            " called ", call.signature.describe(), " after ", words_));
      });
    }
    this->agree(*call.work, call.signature, call.fault, false);
    if (!channel_) {
      channel_ = std::make_unique<ReliableChannel>(this->port(), this->own_stats(), this->rank(),
                                                   this->ranks(), least_window);
    }
    words_ = call.signature.describe();
    call_print_ = print_of(call.signature);
    buffer_print_ = buffer_print_of(call.signature);
    return is_running_ = true;
  }

  /// Ranks are not in step, so none can take a call back: what `work` throws ends the collective
  /// on all.
  void in_run(FunctionRef<void()> work) {
    this->core().session.communicate([&] {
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
  }

  void end_run() { is_running_ = false; }

  template <class Value, class Space>
  auto coder_for(const PolledCall<Value, Space>& call) const {
    const auto& stack = without_feedback(this->core().compressor);
    return StackCoder<std::remove_cvref_t<decltype(stack)>, Value, Space>{
        stack, call.work->launcher, this->own_stats(), this->ranks()};
  }

  void release() {
    if (channel_) this->port().close();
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

  std::unique_ptr<ReliableChannel> channel_;
  std::vector<std::byte> message_;
  std::string words_;
  std::uint64_t call_print_ = 0;
  std::uint64_t buffer_print_ = 0;
  bool is_running_ = false;
};

}  // namespace qcomm::detail
