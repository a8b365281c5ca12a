#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <qcomm/core/transport.hpp>
#include <qcomm/testing/detail/checks.hpp>
#include <qcomm/testing/detail/samples.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm::detail::kit {

/// A host transport without its type. Members that it lacks are empty.
struct AnyTransport {
  std::string name;
  int rank = 0;
  int size = 0;
  std::function<void(std::span<const Send>, std::span<const Receive>)> post;
  std::function<void()> wait;
  std::function<bool(const qcomm::detail::Patience&)> wait_while;
  std::function<void(std::span<std::uint32_t>)> post_sum;
  std::function<void()> abandon;
  std::function<std::span<const int>()> hosts;
  bool receives_up_to = false;
  bool allows_any_thread = false;
};

/// Wrong bytes are noted while the rank goes on, so that it stays in step with its peers. Only an
/// exception ends the checks.
class TransportChecks {
 public:
  explicit TransportChecks(AnyTransport transport) : transport_{std::move(transport)} {}

  testing::Report run() {
    const AnyTransport& t = transport_;
    report_.subject = t.name;
    broken_ = !run_check(report_, "ranks", [&] {
      require(t.rank >= 0 && t.rank < t.size, "rank() is ", t.rank, " and size() is ", t.size);
    });
    check("sizes", [&] {
      for (const std::size_t size : {1U, 3U, 4097U, 300001U}) exchange({size});
    });
    check("order", [&] { exchange(Sizes(8, 24)); });
    check("empty messages", [&] { exchange({0, 5, 0, 0, 5, 0}); });
    check("empty batches", [&] { two_batches({}, {9}); });
    check("two batches", [&] { two_batches({70000, 16}, {70000, 16}); });
    if (t.receives_up_to) check("receives_up_to", [&] { exchange({0, 1, 70000}, 100); });
    if (t.wait_while) check("wait_while", [&] { wait_impatiently(); });
    if (t.post_sum) check("post_sum", [&] { add_words(); });
    if (t.hosts) check("hosts", [&] { compare_hosts(); });
    if (t.allows_any_thread) {
      check("allows_any_thread",
            [&] { std::async(std::launch::async, [&] { exchange({9}); }).get(); });
    }
    return report_;
  }

 private:
  using Sizes = std::vector<std::size_t>;
  using Bytes = std::vector<std::byte>;

  struct Message {
    Bytes sent;
    Bytes expected;
    Guarded<std::byte> received;
    std::uint64_t size;
  };

  struct Batch {
    std::deque<Message> messages;
    std::vector<Send> sends;
    std::vector<Receive> receives;
    std::vector<std::uint32_t> words;
  };

  void check(const char* name, const std::function<void()>& body) {
    if (broken_) return;
    run_check(report_, name, [&] {
      broken_ = true;
      body();
      broken_ = false;
      require(fault_.empty(), fault_);
    });
    fault_.clear();
    if (!broken_) return batches_->clear();
    // After an exception, bytes in flight must stay valid for good.
    static std::mutex mutex;
    static std::vector<std::unique_ptr<std::deque<Batch>>> kept;
    const std::scoped_lock lock{mutex};
    kept.push_back(std::move(batches_));
    if (transport_.abandon) transport_.abandon();
  }

  void note(bool holds, const std::string& fault) {
    if (!holds && fault_.empty()) fault_ = fault;
  }

  /// To and from every peer, a message for each of `sizes`, with `room` to spare. Its bytes are
  /// `content` if that is given, and else differ from every other message's.
  Batch& post(const Sizes& sizes, std::size_t room = 0, const Bytes* content = nullptr) {
    Batch& batch = batches_->emplace_back();
    for (const std::size_t size : sizes) {
      const Random random = Random{0}.fork(messages_++);
      const auto bytes = [&](int from, int to) {
        return content ? *content
                       : random_patterns<std::byte>(size, random.fork(from).fork(to).bits(0));
      };
      for (int peer = 0; peer < transport_.size; ++peer) {
        if (peer == transport_.rank) continue;
        batch.messages.push_back({bytes(transport_.rank, peer),
                                  bytes(peer, transport_.rank),
                                  {size + room, std::byte{0xa5}},
                                  size + room});
        Message& message = batch.messages.back();
        batch.sends.push_back({peer, message.sent});
        batch.receives.push_back(
            {peer, message.received.inside(), room == 0 ? nullptr : &message.size});
      }
    }
    transport_.post(batch.sends, batch.receives);
    // Clears the lists, which a transport must not use after `post` returns.
    for (Send& send : batch.sends) send.bytes = {};
    for (Receive& receive : batch.receives) receive.bytes = {};
    return batch;
  }

  void verify(Batch& batch) {
    for (Message& message : batch.messages) {
      const std::string which = text("a message of ", message.expected.size(), " bytes ");
      note(message.received.is_intact(), which + "is written outside its memory");
      note(message.size == message.expected.size(), text(which, "is said to have ", message.size));
      note(std::equal(message.expected.begin(), message.expected.end(),
                      message.received.inside().begin()),
           which + "is not the one that was sent, once its batch is complete");
    }
  }

  void exchange(const Sizes& sizes, std::size_t room = 0, const Bytes* content = nullptr) {
    Batch& batch = post(sizes, room, content);
    transport_.wait();
    verify(batch);
  }

  void two_batches(const Sizes& first, const Sizes& second) {
    Batch& older = post(first);
    Batch& newer = post(second);
    transport_.wait();
    verify(older);
    transport_.wait();
    verify(newer);
  }

  void wait_impatiently() {
    Batch& batch = post({70000});
    int asked = 0;
    bool gave_up = false;
    const qcomm::detail::Patience patience = [&] {
      gave_up = ++asked <= 3;
      return !gave_up;
    };
    while (!transport_.wait_while(patience)) {
      if (std::exchange(gave_up, false)) continue;
      note(false, "it returns false although the patience did not");
      transport_.wait();
      break;
    }
    verify(batch);
  }

  void add_words() {
    const auto words_of = [](int rank) {
      return random_patterns<std::uint32_t>(1001, static_cast<std::uint64_t>(rank));
    };
    std::vector<std::uint32_t>& words = batches_->emplace_back().words;
    words = words_of(transport_.rank);
    transport_.post_sum(words);
    transport_.wait();
    for (int rank = 0; rank < transport_.size; ++rank) {
      const std::vector<std::uint32_t> term = words_of(rank);
      for (std::size_t i = 0; i < term.size(); ++i) words[i] -= term[i];
    }
    note(std::ranges::count(words, 0U) == std::ssize(words),
         "the words are not the sum modulo 2^32");
  }

  /// Ranks compare the groups, not their labels. No hosts at all means that it does not know.
  void compare_hosts() {
    const std::span<const int> hosts = transport_.hosts();
    note(hosts.empty() || std::ssize(hosts) == transport_.size,
         text("it lists ", hosts.size(), " ranks"));
    Random digest{0};
    for (const int host : hosts)
      digest = digest.fork(std::ranges::find(hosts, host) - hosts.begin());
    const Bytes content = random_patterns<std::byte>(8, digest.bits(0));
    const bool was_clean = fault_.empty();
    exchange({content.size()}, 0, &content);
    if (was_clean && !fault_.empty()) fault_ = "the ranks disagree on who shares a host";
  }

  AnyTransport transport_;
  testing::Report report_;
  std::unique_ptr<std::deque<Batch>> batches_ = std::make_unique<std::deque<Batch>>();
  std::uint64_t messages_ = 0;
  std::string fault_;
  bool broken_ = false;
};

}  // namespace qcomm::detail::kit
