#pragma once

#include <exception>
#include <memory>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/engine/staged_task.hpp>
#include <string>
#include <utility>
#include <vector>

namespace qcomm::detail {

template <class C>
concept FeedsBack = requires { requires C::feeds_back; };

template <class C>
const auto& without_feedback(const C& stack) {
  if constexpr (FeedsBack<C>) {
    return stack.compressor;
  } else {
    return stack;
  }
}

/// A call's copy of the caller's tensors, which are written only once all has gone well.
template <class T, class Space>
struct PolledCall {
  using Value = T;

  Workspace<Space>* work;
  Staging<T, Space>* staging;
  Signature signature{};
  std::string fault{};  ///< What is wrong with the arguments on this rank.

  [[nodiscard]] std::span<T> values() const { return staging->values(); }
};

/// What the allreduces of `Deadline`, `SemiAsync` and `Gossip` share: a port, and the way in and
/// out of a call.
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
  using Base::Base;

  [[nodiscard]] Stats& own_stats() const { return this->core().session.stats(); }
  [[nodiscard]] Port& port() const { return *port_; }
  [[nodiscard]] bool is_connected() const { return port_ != nullptr; }

  /// Takes the copy. A fault is kept for the call, which tells it to every rank.
  template <class X>
  auto open(std::string_view action, X& x, const CallOptions& options) {
    using Given = TensorOf<X>;
    static_assert(Tensor<Given>,
                  "qcomm writes to a vector, span or Kokkos::View of floating-point numbers that "
                  "is not const, or to a range of them.");
    using Wide = WideOf<X>;
    using Space = typename Base::template SpaceOf<Given>;
    static_assert(Base::template accepts<Widened<Given, Wide>, Widened<Given, Wide>>());
    auto& core = this->core();
    Workspace<Space>& work = core.session.template enter<Space>();
    PolledCall<Wide, Space> call{&work, &staging_for<Wide>(work.space)};
    try {
      call.staging->gather(x);
      work.launcher.reset();
      check_buffer(Buffer<Wide>{call.values(), {}}, options.shape);
      work.check(call.values().data());
      call.signature = call.staging->signature();
    } catch (const std::exception& error) {
      call.fault = text(action, ": ", error.what());
    }
    call.signature.stack = &core.stack;
    call.signature.action = action;
    call.signature.shape = options.shape;
    call.signature.slot = options.slot;
    call.signature.number = core.number;
    return call;
  }

  /// It is a fault if the call's slot holds the state of other calls.
  template <class Value, class Space>
  void check_slot(PolledCall<Value, Space>& call) {
    layout_.value_bytes = sizeof(Value);
    layout_.shape = call.signature.shape;
    layout_.parts.assign(1, call.values().size());
    try {
      if (call.fault.empty()) this->core().slots.check(call.signature.slot, layout_);
    } catch (const InvalidArgument& error) {
      call.fault = error.what();
    }
  }

  /// After `check_slot`.
  template <class Value, class Space>
  SlotState& slot_of(const PolledCall<Value, Space>& call) {
    return this->core().slots.open(call.signature.slot, layout_);
  }

  /// The full check, in which every rank waits for all. It opens the port if there is none.
  template <class Space>
  Proposal agree(Workspace<Space>& work, const Signature& signature, const std::string& fault,
                 bool may_lose) {
    auto& session = this->core().session;
    auto link = session.link(work);
    Proposal own;
    own.message_bytes = session.template message_bytes<Space>(4 * std::size_t(this->ranks()));
    const Proposal all =
        session.agree(link, signature, fault, own, [](Proposal&, const Proposal&) {});
    if (!port_) session.communicate([&] { port_ = session.open_port(may_lose); });
    return all;
  }

  /// Runs `work`. A refusal leaves the collective usable; any other exception ends it.
  template <class Work>
  void guarded(const Work& work) {
    std::exception_ptr refusal;
    this->core().session.communicate([&] {
      try {
        work();
      } catch (const Mismatch&) {
        refusal = std::current_exception();
      } catch (const InvalidArgument&) {
        refusal = std::current_exception();
      }
    });
    if (refusal) std::rethrow_exception(refusal);
  }

  /// Throws if the collective is closed, or has failed.
  auto& home() {
    auto& session = this->core().session;
    return session.template enter<typename std::remove_reference_t<decltype(session)>::HomeSpace>();
  }

  void release() {
    port_.reset();
    stagings_.clear();
    this->core().session.close();
  }

  [[nodiscard]] Stats stats_with(std::size_t bytes) const {
    Stats stats = Base::stats();
    stats.scratch_bytes += bytes;
    for (const auto& held : stagings_) stats.scratch_bytes += held->bytes();
    return stats;
  }

 private:
  struct AnyStaging {
    virtual ~AnyStaging() = default;
    [[nodiscard]] virtual std::size_t bytes() const = 0;
    const void* kind = nullptr;
  };

  template <class Wide, class Space>
  struct HeldStaging final : AnyStaging {
    static constexpr char tag = 0;
    explicit HeldStaging(const Space& space) : staging{space} { this->kind = &tag; }
    [[nodiscard]] std::size_t bytes() const override { return staging.bytes(); }
    Staging<Wide, Space> staging;
  };

  template <class Wide, class Space>
  Staging<Wide, Space>& staging_for(const Space& space) {
    using Held = HeldStaging<Wide, Space>;
    for (const auto& held : stagings_) {
      if (held->kind == &Held::tag) return static_cast<Held&>(*held).staging;
    }
    stagings_.emplace_back(KokkosOwned<AnyStaging>{new Held{space}});
    return static_cast<Held&>(*stagings_.back()).staging;
  }

  std::unique_ptr<Port> port_;
  SlotLayout layout_;
  std::vector<KokkosOwned<AnyStaging>> stagings_;
};

}  // namespace qcomm::detail
