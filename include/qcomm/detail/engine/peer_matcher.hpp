#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <qcomm/detail/engine/engine.hpp>
#include <qcomm/detail/protocols/peer_channel.hpp>
#include <qcomm/detail/util/backoff.hpp>
#include <qcomm/detail/util/retire.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// The start of every message of a `PointToPoint`. Then come its text, the length of each piece,
/// and the pieces.
struct PeerHead {
  enum class Kind : std::uint8_t {
    values,  ///< Its text is the description of the sender's stack.
    fault,   ///< Its text is the error that the send has thrown.
    end,     ///< The sender is closing.
  };

  std::int64_t slot = 0;
  std::uint64_t number = 0;  ///< The sender's count of calls, which keys the random draws.
  std::uint64_t count = 0;   ///< Of real values.
  double bound = -1;         ///< Negative if there is none.
  std::array<std::uint64_t, 3> extents{};  ///< Zeros follow those that there are.
  std::uint64_t pieces = 0;
  std::uint32_t text_bytes = 0;
  Kind kind = Kind::values;
  std::uint8_t element = 0;
  std::uint8_t components = 1;
  std::uint8_t in_planes = 0;
};

/// A send or a receive. A send has done its work when it is queued, so it is no more than this.
class PeerTask : public Task {
 public:
  [[nodiscard]] std::size_t bytes() const override { return 0; }
  Outcome execute(Driver* /*driver*/) override { return outcome; }
  void deliver() override {}

  int peer = 0;
  std::int64_t slot = 0;
  bool is_send = false;
  std::span<const std::byte> message;  ///< While a receive is executed.
};

/// Matches messages with receives as MPI does, by sender and slot, and in order. It runs on the
/// caller's thread. Whichever call waits takes in every message that arrives, so the order of the
/// waits does not matter.
template <class Channel = PeerChannel>  // So that only its users compile it.
class PeerMatcher final : public Driver, MessageSink {
 public:
  PeerMatcher(Engine& engine, std::unique_ptr<Channel> channel)
      : engine_{&engine}, channel_{std::move(channel)} {}

  /// While one lives, the program is in a call of this collective. At other times, the waits of
  /// this thread's other collectives take in the messages for receives that were started.
  class InCall {
   public:
    explicit InCall(PeerMatcher& matcher) : matcher_{&matcher} {
      refuse_in_callback();
      matcher.set_served(false);
    }
    InCall(const InCall&) = delete;
    InCall& operator=(const InCall&) = delete;
    ~InCall() {
      matcher_->set_served(!matcher_->receives_.empty() && matcher_->channel_->port() != nullptr);
    }

   private:
    PeerMatcher* matcher_;
  };

  /// Memory for the next message to send.
  [[nodiscard]] std::vector<std::byte>& message() { return message_; }

  /// Sends `message()`.
  void send(std::shared_ptr<PeerTask> task) {
    const int peer = task->peer;
    guarded([&] {
      post(sends_, std::move(task));
      peer == engine_->rank ? arrive(peer, message_) : channel_->send(peer, message_);
      if (is_due_for_a_look(sends_.size(), sends_left_)) finish_sends(none);
    });
  }

  void receive(std::shared_ptr<PeerTask> task) {
    const auto found = std::ranges::find_if(unexpected_, [&](const Unexpected& message) {
      return message.peer == task->peer && message.slot == task->slot;
    });
    if (found == unexpected_.end()) return guarded([&] { post(receives_, std::move(task)); });
    decode(*task, found->bytes);
    spare_messages_.splice(spare_messages_.begin(), unexpected_, found);
  }

  /// Collective, after the ranks have met. It leaves no packet in flight, so that the transport can
  /// free what the port has reserved.
  void close() {
    engine_->communicate([&] {
      if (channel_->port() == nullptr) return;
      const PeerHead head{.kind = PeerHead::Kind::end};
      for (int peer = 0; peer < engine_->ranks; ++peer) {
        message_.assign(bytes_of(head).begin(), bytes_of(head).end());
        if (peer != engine_->rank) channel_->send(peer, message_);
      }
      for (int peer = 0; peer < engine_->ranks; ++peer) {
        while (peer != engine_->rank && !has_ended(peer)) channel_->await_message(peer, *this);
      }
      for (int peer = 0; peer < engine_->ranks; ++peer) channel_->await_sent(peer, *this);
      channel_->port()->close();
    });
    stop();
  }

  bool perform(TransportStep step) override { return step(nullptr); }
  [[nodiscard]] bool has_stopped() const override { return !channel_; }

  void progress() override {
    const InCall in_call{*this};
    serve_others(this);
    try_to_serve();
  }

  void wait_for(const Task* task) override {
    const InCall in_call{*this};
    while (task == nullptr ? !sends_.empty() || !receives_.empty() : task->is_queued.load()) {
      const PeerTask& awaited = task != nullptr ? static_cast<const PeerTask&>(*task)
                                                : *(sends_.empty() ? receives_ : sends_).front();
      guarded([&] { await(awaited); });
    }
  }

  bool finish_later(Task& task, Completion& callback) override {
    serve_on_this_thread();
    if (task.is_queued) task.completion = std::move(callback);
    return task.is_queued;
  }

  void stop() override {
    if (!channel_) return;
    set_served(false);
    fail_all(std::make_exception_ptr(
        TransportError{"the collective was destroyed before this call was complete"}));
    unexpected_.clear();
    spare_messages_.clear();
    message_ = std::vector<std::byte>{};
    // After a failure, a transport may still be using a batch's memory.
    if (engine_->has_failed() && channel_->port() == nullptr) retire(channel_.release());
    channel_.reset();
  }

  /// The memory of its messages.
  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = message_.capacity();
    for (const auto* const messages : {&unexpected_, &spare_messages_}) {
      for (const Unexpected& message : *messages) total += message.bytes.capacity();
    }
    return total;
  }

 private:
  static constexpr int none = -1;

  struct Unexpected {
    int peer = 0;
    std::int64_t slot = 0;
    std::vector<std::byte> bytes;
  };
  using Tasks = std::list<std::shared_ptr<PeerTask>>;

  void try_to_serve() noexcept override {
    guarded([&] {
      channel_->poll(*this);
      finish_sends(none);
    });
  }

  void set_served(bool is_served) {
    if (is_served) server = std::this_thread::get_id();
    if (std::exchange(is_served_, is_served) != is_served) set_listed(is_served);
  }

  /// If `work` throws, the collective fails, and each of its calls throws that error in its `wait`.
  void guarded(FunctionRef<void()> work) {
    if (!channel_) return;
    try {
      engine_->require_no_failure();
      const auto lock = channel_->port() == nullptr ? engine_->take_transport()
                                                    : std::unique_lock<std::recursive_mutex>{};
      engine_->communicate(work);
    } catch (...) {
      fail_all(std::current_exception());
    }
  }

  void post(Tasks& into, std::shared_ptr<PeerTask> task) {
    try {
      if (spare_tasks_.empty()) spare_tasks_.emplace_back();
    } catch (const std::bad_alloc&) {
      task->error = std::current_exception();
      throw;
    }
    task->is_queued = true;
    spare_tasks_.front() = std::move(task);
    into.splice(into.end(), spare_tasks_, spare_tasks_.begin());
  }

  void finish(Tasks& from, typename Tasks::iterator task) {
    const std::shared_ptr<PeerTask> done = std::exchange(*task, nullptr);
    spare_tasks_.splice(spare_tasks_.begin(), from, task);
    if (done->completion) done->finish(std::exchange(done->completion, nullptr));
    done->is_queued = false;
  }

  /// Those to `peer` count as complete in any case.
  void finish_sends(int peer) {
    for (auto next = sends_.begin(); next != sends_.end();) {
      const auto task = next++;
      if ((*task)->peer == peer || !channel_->is_sending((*task)->peer)) finish(sends_, task);
    }
    sends_left_ = sends_.size();
  }

  void fail_all(const std::exception_ptr& error) {
    for (Tasks* const tasks : {&sends_, &receives_}) {
      for (; !tasks->empty(); finish(*tasks, tasks->begin())) {
        // A port has a copy of what was sent, and that may still arrive.
        const bool is_sent =
            tasks == &sends_ && channel_->port() != nullptr && !engine_->has_failed();
        if (!is_sent && !tasks->front()->error) tasks->front()->error = error;
      }
    }
  }

  void await(const PeerTask& task) {
    const int peer = task.peer;
    if (task.is_send) {
      channel_->await_sent(peer, *this);
      return finish_sends(peer);
    }
    if (peer != engine_->rank) return channel_->await_message(peer, *this);
    const auto place =
        std::ranges::find(receives_, &task, [](const auto& each) { return each.get(); });
    (*place)->error = std::make_exception_ptr(InvalidArgument{
        text("receive: rank ", peer, " has sent itself nothing in slot ", task.slot)});
    finish(receives_, place);
  }

  void decode(PeerTask& task, std::span<const std::byte> message) {
    task.message = message;
    try {
      task.outcome = task.execute(this);
    } catch (...) {
      task.error = std::current_exception();
    }
  }

  void arrive(int peer, std::vector<std::byte>& message) override {
    PeerHead head;
    if (std::span<const std::byte> bytes = message; !take(bytes, head))
      throw TransportError(text("rank ", peer, " sent a message that makes no sense"));
    if (head.kind == PeerHead::Kind::end) {
      ended_.resize(static_cast<std::size_t>(engine_->ranks));
      ended_[static_cast<std::size_t>(peer)] = true;
      return;
    }
    const auto found = std::ranges::find_if(
        receives_, [&](const auto& task) { return task->peer == peer && task->slot == head.slot; });
    if (found != receives_.end()) {
      decode(**found, message);
      return finish(receives_, found);
    }
    if (spare_messages_.empty()) spare_messages_.emplace_back();
    unexpected_.splice(unexpected_.end(), spare_messages_, spare_messages_.begin());
    unexpected_.back().peer = peer;
    unexpected_.back().slot = head.slot;
    unexpected_.back().bytes.swap(message);
  }

  void list_expected(PodVector<int>& peers) const override {
    peers.clear();
    for (const auto& task : receives_) {
      if (task->peer != engine_->rank && std::ranges::find(peers, task->peer) == peers.end())
        peers.push_back(task->peer);
    }
  }

  [[nodiscard]] bool has_ended(int peer) const {
    return !ended_.empty() && ended_[static_cast<std::size_t>(peer)];
  }

  Engine* engine_;  // It is valid until `stop`.
  std::unique_ptr<Channel> channel_;
  std::vector<std::byte> message_;
  Tasks sends_;
  std::size_t sends_left_ = 0;  // By the latest `finish_sends`.
  Tasks receives_;
  Tasks spare_tasks_;
  std::list<Unexpected> unexpected_;
  std::list<Unexpected> spare_messages_;
  PodVector<bool> ended_;
  bool is_served_ = false;
};

}  // namespace qcomm::detail
