#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <qcomm/detail/util/process.hpp>
#include <string>
#include <string_view>

namespace qcomm::detail {

/// Closes a port that is at rest before it deletes it, so that the transport can free what the port
/// has reserved.
struct ClosePort {
  bool is_at_rest = false;
  Process process;

  void operator()(Port* port) const noexcept {
    const std::unique_ptr<Port> owner{port};
    try {
      if (is_at_rest && process.is_current()) port->close();
    } catch (const std::exception&) {
      return;  // A destructor has nobody to tell.
    }
  }
};

/// What the allreduces of `Deadline`, `SemiAsync` and `Gossip` share. Their calls are opened like
/// any other, on a copy, but their bytes move through a port.
template <class C, class T, class Instance>
class PolledCollective : public Collective<C, T, Instance> {
  using Base = Collective<C, T, Instance>;

  static_assert(PollingTransport<T>,
                "Deadline, SemiAsync and Gossip need a transport that can be polled, such as "
                "MpiTransport, UdpTransport or ThreadTransport; NCCL cannot.");
  static_assert(!NeedsAllreduce<C>,
                "This compressor has rounds of its own, in which every rank must take part: use "
                "ScatterReduce, Ring or Tree.");

 protected:
  /// The protocols are templates on this type, so that only files which use them compile them.
  using PortType = Port;

  PolledCollective(C compressor, const std::string& reducer, T&& transport, Instance instance)
      : Base{std::move(compressor), reducer, std::move(transport), std::move(instance)} {
    if (limits_of(this->core().compressor).needs_allreduce) {
      throw InvalidArgument(this->core().compressor.describe() +
                            " has rounds of its own, in which every rank must take part: use "
                            "ScatterReduce, Ring or Tree");
    }
  }

  [[nodiscard]] Port& port() const { return *port_; }

  /// Copies the input, unless it `may_borrow` it. A fault is kept in the call's job, to be told to
  /// every rank.
  template <class In, class Out>
  auto& open(Operation operation, std::string_view name, In& input, Out& output,
             const CallOptions& options, bool may_borrow = false) {
    static_assert(accepts_buffers<C, T, Instance, In, Out>());
    using Space = CallSpace<T, Instance, Out>;
    Engine& engine = this->core();
    Workspace<Space>& work = this->template enter<Space>();
    auto& call = *CopiedCall<WideOf<Out>, Space>::open(
        engine, this->template bind<WideOf<Out>, Space, false>(),
        {operation, name, &options, [](Job& job) { job.lay_out_whole(); }, true},
        Operand::of(input), Operand::of(output), false, may_borrow);
    call.job.signature.number = engine.number;
    call.job.attempt([&] { work.check(call.output.data(), call.output.size()); });
    work.launcher.reset();
    return call;
  }

  /// Records a fault if the call's slot holds state that was made for a different layout.
  template <class Value, class Space>
  void check_slot(CopiedCall<Value, Space>& call) {
    Engine& engine = this->core();
    call.job.attempt([&] {
      describe_input<Value>(engine.layout, call.job, false);
      engine.layout.parts.push_back(call.output.size());
      engine.slots.check(call.job.signature.slot, engine.layout);
    });
  }

  /// The state that `check_slot` has checked, or null if the stack keeps none.
  template <class Value, class Space>
  SlotState* state_for(const CopiedCall<Value, Space>& call) {
    auto& core = this->core();
    if (!keeps_state(core.compressor)) return nullptr;
    return &open_slot<Value>(core.slots, core.layout, call.job,
                             this->template enter<Space>().launcher);
  }

  /// The whole of a call on a single rank, which may have loaded the states of more.
  template <class Value, class Space>
  void run_alone(const CopiedCall<Value, Space>& call) {
    Launcher<Space>& launcher = this->template enter<Space>().launcher;
    if (SlotState* const state = state_for(call))
      add_what_is_owed(*state, call.output, call.job.limit(), launcher);
  }

  /// Collective. Checks that all ranks make the same call, and opens the port on first use.
  template <class Value, class Space>
  void agree(const CopiedCall<Value, Space>& call, bool may_lose) {
    auto& core = this->core();
    const auto lock = core.take_transport();
    core.agree(*this->template enter<Space>().link, call.job.signature, call.job.fault);
    if (port_) return;
    core.communicate([&] {
      std::unique_ptr<Port> opened = core.transport.open_port(core.stats, may_lose);
      port_.reset(opened.release());
    });
    set_at_rest(false);
  }

  /// A port is at rest from the end of a flush until it is used again: no reliable packet is on its
  /// way to this rank. With one rank it always is.
  void set_at_rest(bool is_at_rest) {
    port_.get_deleter().is_at_rest = is_at_rest || this->ranks() == 1;
  }

  /// Call it after a flush.
  void release() {
    port_.get_deleter().is_at_rest = false;  // It is closed here, so that an error is thrown.
    if (port_) port_->close();
    port_.reset();
    this->core().close();
  }

  [[nodiscard]] Stats stats_with(std::size_t bytes) const {
    Stats stats = Base::stats();
    stats.scratch_bytes += bytes;
    return stats;
  }

 private:
  std::unique_ptr<Port, ClosePort> port_;
};

}  // namespace qcomm::detail
