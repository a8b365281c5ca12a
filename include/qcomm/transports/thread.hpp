#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <qcomm/detail/util/shared_transport.hpp>
#include <qcomm/transports/detail/message_matcher.hpp>
#include <qcomm/transports/detail/thread_port.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

namespace detail {
struct ThreadRank;
}

/// The settings of a group of `ThreadTransport`.
struct ThreadOptions {
  /// How long to wait for a silent peer before `Timeout` is thrown. The default is 10 minutes.
  std::chrono::duration<double> timeout = detail::default_timeout;
  /// The size of message into which data is cut; 0 lets qcomm choose.
  std::size_t message_bytes = 0;
};

/// Connects ranks that are threads of one process. Copies are the same rank: the calls of
/// collectives that share one take turns. `HostTransport` gives the members' full contract.
class ThreadTransport : public detail::SharedTransport {
 public:
  /// Returns one transport for each rank. Give each to a thread of its own. It throws
  /// `InvalidArgument` unless `ranks` and the timeout are above 0.
  template <class Matcher = detail::MessageMatcher,
            class Ports = detail::PortRegistry<>>  // So that only its callers compile it.
  [[nodiscard]] static std::vector<ThreadTransport> group(int ranks,
                                                          const ThreadOptions& options = {}) {
    if (ranks < 1) {
      throw InvalidArgument(detail::text("ThreadTransport: ranks is ", ranks, "; use 1 or more"));
    }
    detail::check_timeout("ThreadTransport", options.timeout);
    const std::shared_ptr<Matcher> matcher{new Matcher{ranks},
                                           detail::DeleteInOwnProcess<Matcher>{}};
    const std::shared_ptr<Ports> ports{new Ports{ranks}, detail::DeleteInOwnProcess<Ports>{}};
    std::vector<ThreadTransport> members;
    members.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) members.push_back({matcher, ports, rank, options});
    return members;
  }

  // Moving copies, so that no transport is ever empty.
  ThreadTransport(const ThreadTransport&) = default;  ///< Makes a copy that is the same rank.
  ThreadTransport& operator=(const ThreadTransport&) = default;  ///< Becomes the other's rank.
  ~ThreadTransport() = default;

  [[nodiscard]] int rank() const { return member_->rank; }  ///< Returns this rank.
  /// Returns the number of ranks.
  [[nodiscard]] int size() const { return member_->matcher->size(); }

  /// Returns its name and the number of ranks.
  [[nodiscard]] std::string describe() const {
    return detail::text("ThreadTransport(ranks=", size(), ")");
  }

  /// Returns `ThreadOptions::message_bytes`.
  [[nodiscard]] std::size_t message_bytes(bool /*on_device*/) const {
    return options_.message_bytes;
  }

  /// Returns the same label for each rank, since all are on one host.
  [[nodiscard]] std::span<const int> hosts() const { return member_->matcher->hosts(); }
  [[nodiscard]] bool allows_any_thread() const { return true; }  ///< Any thread may use it.
  [[nodiscard]] bool receives_up_to() const { return true; }     ///< It honours `Receive::size`.

  /// Starts a batch of messages. It throws `InvalidArgument` for a peer that does not exist, and
  /// `TransportError` after `abandon`.
  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    detail::check_process("ThreadTransport", member_->process);
    for (const Send& send : sends) detail::check_peer("ThreadTransport", send.peer, size());
    for (const Receive& from : receives) detail::check_peer("ThreadTransport", from.peer, size());
    member_->matcher->post(rank(), sends, receives);
  }

  /// Completes the oldest batch. It throws `InvalidArgument` if there is none, `Timeout` if a peer
  /// stays silent, and `TransportError` if a peer has left or gave another size.
  void wait() { member_->matcher->wait(rank(), options_.timeout, nullptr); }

  /// Like `wait`, but it returns false, with the batch still in flight, once `patience()` does.
  bool wait_while(const detail::Patience& patience) {
    return member_->matcher->wait(rank(), options_.timeout, &patience);
  }

  /// Leaves the group, so that peers which wait for this rank throw `TransportError`. So do the
  /// peers of each port that this rank has not destroyed.
  template <class Ports = detail::PortRegistry<>>
  void abandon() {
    if (!member_->process.is_current()) return;
    member_->matcher->leave(rank());
    static_cast<Ports&>(*ports_).fail(rank(), false);
  }

  /// Opens a `Port` that loses nothing.
  template <class Ports = detail::PortRegistry<>>
  std::unique_ptr<Port> open_port(Stats& /*stats*/, bool /*may_lose*/) {
    return std::make_unique<detail::ThreadPort<>>(static_cast<Ports&>(*ports_).open(rank()), rank(),
                                                  options_.timeout);
  }

 private:
  friend detail::ThreadRank;

  struct Member {
    Member(std::shared_ptr<detail::MessageMatcher> shared, int own_rank)
        : matcher{std::move(shared)}, rank{own_rank} {}
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() {
      if (process.is_current()) matcher->leave(rank);
    }

    std::shared_ptr<detail::MessageMatcher> matcher;
    int rank;
    detail::Process process;
  };

  template <class Matcher, class Ports>
  ThreadTransport(std::shared_ptr<Matcher> matcher, std::shared_ptr<Ports> ports, int rank,
                  const ThreadOptions& options)
      : member_{std::make_shared<Member>(std::move(matcher), rank)},
        ports_{std::move(ports)},
        options_{options} {}

  std::shared_ptr<Member> member_;
  std::shared_ptr<detail::PortRegistry<>> ports_;
  ThreadOptions options_;
};

}  // namespace qcomm
