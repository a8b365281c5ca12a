#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <qcomm/transports/detail/message_matcher.hpp>
#include <qcomm/transports/detail/thread_port.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

struct ThreadOptions {
  std::chrono::duration<double> timeout = detail::default_timeout;  ///< For one silent peer.
  std::size_t message_bytes = 0;  ///< The pipeline's largest message; 0 lets qcomm choose.
};

/// Joins ranks that are threads of one process. Copies are the same rank: collectives may share
/// one if they are never in a call at the same time.
class ThreadTransport {
 public:
  /// One transport for each rank. Give each to a thread of its own.
  [[nodiscard]] static std::vector<ThreadTransport> group(int ranks,
                                                          const ThreadOptions& options = {}) {
    if (ranks < 1) {
      throw InvalidArgument(detail::text("ThreadTransport: ranks is ", ranks, "; use 1 or more"));
    }
    detail::check_timeout("ThreadTransport", options.timeout);
    const auto matcher = std::make_shared<detail::MessageMatcher>(ranks);
    const auto office = std::make_shared<detail::PostOffice>(ranks);
    std::vector<ThreadTransport> members;
    members.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) members.push_back({matcher, office, rank, options});
    return members;
  }

  // Moving copies, so that no transport is ever empty.
  ThreadTransport(const ThreadTransport&) = default;
  ThreadTransport& operator=(const ThreadTransport&) = default;
  ~ThreadTransport() = default;

  [[nodiscard]] int rank() const { return member_->rank; }
  [[nodiscard]] int size() const { return member_->matcher->size(); }

  [[nodiscard]] std::string describe() const {
    return detail::text("ThreadTransport(ranks=", size(), ")");
  }

  [[nodiscard]] std::size_t message_bytes(bool /*on_device*/) const {
    return options_.message_bytes;
  }

  [[nodiscard]] std::span<const int> hosts() const { return member_->matcher->hosts(); }
  [[nodiscard]] bool allows_any_thread() const { return true; }
  [[nodiscard]] bool receives_up_to() const { return true; }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    for (const Send& send : sends) detail::check_peer("ThreadTransport", send.peer, size());
    for (const Receive& from : receives) detail::check_peer("ThreadTransport", from.peer, size());
    member_->matcher->post(rank(), sends, receives);
  }

  void wait() { member_->matcher->wait(rank(), options_.timeout, nullptr); }

  bool wait_while(const detail::Patience& patience) {
    return member_->matcher->wait(rank(), options_.timeout, &patience);
  }

  void abandon() { member_->matcher->leave(rank()); }

  std::unique_ptr<Port> open_port(Stats& /*stats*/, bool /*may_lose*/) {
    return std::make_unique<detail::ThreadPort>(office_->open(rank()), rank(), options_.timeout);
  }

 private:
  struct Member {
    Member(std::shared_ptr<detail::MessageMatcher> shared, int own_rank)
        : matcher{std::move(shared)}, rank{own_rank} {}
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() { matcher->leave(rank); }

    std::shared_ptr<detail::MessageMatcher> matcher;
    int rank;
  };

  ThreadTransport(std::shared_ptr<detail::MessageMatcher> matcher,
                  std::shared_ptr<detail::PostOffice> office, int rank,
                  const ThreadOptions& options)
      : member_{std::make_shared<Member>(std::move(matcher), rank)},
        office_{std::move(office)},
        options_{options} {}

  std::shared_ptr<Member> member_;
  std::shared_ptr<detail::PostOffice> office_;
  ThreadOptions options_;
};

}  // namespace qcomm
