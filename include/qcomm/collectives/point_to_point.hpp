#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <memory>
#include <qcomm/collectives/request.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/engine/peer_call.hpp>
#include <type_traits>
#include <utility>

namespace qcomm {

/// Sends compressed values from one rank to another. Only those two take part in a call.
/// `CallOptions::slot` plays the part of MPI's tag: a receive gets the oldest message of its peer
/// in its slot. It takes the buffers that `Allreduce` takes. Use it on one thread at a time.
///
/// A send copies its values, and never needs its receive. So no order of calls or waits can
/// deadlock, as long as each receive has a send. On a transport that is no `PollingTransport`, such
/// as NCCL, nothing moves until the first wait, which completes all calls that this rank has
/// started.
template <class C, class T, class Instance = detail::FollowBuffer>
class PointToPoint : public detail::Collective<C, T, Instance> {
  using Base = detail::Collective<C, T, Instance>;
  using Matcher = detail::PeerMatcher<>;

 public:
  /// Every rank of the transport must construct it, in the same order as its other collectives. It
  /// throws `InvalidArgument` for settings that cannot work.
  PointToPoint(C compressor, T transport, Instance instance = {})
      : Base{std::move(compressor), "PointToPoint", std::move(transport), std::move(instance)} {
    auto& core = this->core();
    detail::refuse_allreduce_only<void>(core.compressor);
    this->validate_for(Operation::copy, detail::Plan{core.rank});
    std::unique_ptr<detail::PeerChannel> channel;
    if constexpr (PollingTransport<T>) {
      channel = std::make_unique<detail::PortChannel<>>(core.transport.open_port(core.stats, false),
                                                        core.stats, core.rank);
    } else {
      channel = std::make_unique<detail::BatchChannel<>>(*this->enter().link);
    }
    core.matcher.reset(new Matcher{core, std::move(channel)},
                       detail::DeleteInOwnProcess<Matcher>{});
  }

  /// Like `MPI_Send`. The peer may be this rank. It throws `InvalidArgument` for an unusable
  /// argument, and then so does the peer's receive, unless the peer or the slot was the cause.
  template <class Buffer>
  Outcome send(Buffer&& buffer, int peer, const CallOptions& options = {}) {
    return start_send(buffer, peer, options).wait();
  }

  /// Like `MPI_Recv`. It writes the message to the start of the buffer, and `Outcome::count` is its
  /// length. It throws `Mismatch`, and drops the message, if that is longer than the buffer, or has
  /// another element type or compressor. It throws `Timeout` if the peer stays silent.
  template <class Buffer>
  Outcome receive(Buffer&& buffer, int peer, const CallOptions& options = {}) {
    return start_receive(buffer, peer, options).wait();
  }

  /// Starts a `send`. The buffer may be changed as soon as it returns.
  template <class Buffer>
  Request start_send(Buffer&& buffer, int peer, const CallOptions& options = {}) {
    return start<detail::SendTask, false>(buffer, peer, options);
  }

  /// Starts a `receive`. The buffer must still exist at the request's `wait`, which writes to it.
  template <class Buffer>
  Request start_receive(Buffer&& buffer, int peer, const CallOptions& options = {}) {
    detail::require_lasting<Buffer>();
    return start<detail::ReceiveTask, true>(buffer, peer, options);
  }

  /// Moves messages as far as that goes without waiting, and decodes those that have a receive.
  void progress() { matcher().progress(); }

  /// Completes the calls that were started, and returns once every rank has called it.
  void flush() {
    matcher().wait_for(nullptr);
    Base::flush();
  }

  /// Collective. Flushes, drops the messages that no receive has taken, and frees the memory. Later
  /// calls throw `Error`.
  void close() {
    if (this->core().is_closed()) return;
    matcher().wait_for(nullptr);
    this->meet("close");
    matcher().close();
    this->core().close();
  }

  /// Forgets the slot's state for every peer. It sends nothing.
  void reset(detail::Slot slot = {}) {
    if (slot < -detail::most_peer_slots || slot > detail::most_peer_slots) return;
    for (int peer = 0; peer < this->ranks(); ++peer) {
      for (const bool is_send : {true, false})
        Base::reset(detail::state_key(slot, peer, this->ranks(), is_send));
    }
  }

  /// Returns what this rank has sent and spent so far, and the memory that it holds.
  [[nodiscard]] Stats stats() const {
    if (this->is_moved_from()) return {};
    detail::refuse_in_callback();
    matcher().serve_on_this_thread();
    Stats stats = Base::stats();
    stats.scratch_bytes += matcher().bytes();
    return stats;
  }

 private:
  [[nodiscard]] Matcher& matcher() const { return static_cast<Matcher&>(*this->core().matcher); }

  template <template <class, class> class PeerCall, bool writes, class Buffer>
  Request start(Buffer& buffer, int peer, const CallOptions& options) {
    const auto run = [&]<class Space>(std::type_identity<Space>, const detail::Operand& operand,
                                      const detail::Operand& /*same*/) {
      const auto binding = this->template bind<detail::WideOf<Buffer>, Space, false>();
      return Request{this->core().matcher, detail::start_peer_call<PeerCall>(
                                               this->core(), binding, operand, peer, options)};
    };
    return this->template on_space<Request, writes>(buffer, buffer, run);
  }
};

}  // namespace qcomm
