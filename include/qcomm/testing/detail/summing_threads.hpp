#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <qcomm/transports/thread.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail::kit {

/// Threads with an integer allreduce, so that a codec's claim to add as words is put to use.
class SummingThreads {
 public:
  /// One rank's. It must outlive all ranks, since a peer may still write to it after a failure.
  struct State {
    struct Batch {
      std::span<std::uint32_t> words;
      std::vector<std::vector<std::uint32_t>> terms;
    };

    bool prefers_sum = false;
    bool has_summed = false;
    std::deque<Batch> batches{};
  };

  SummingThreads(const ThreadTransport& threads, State& state)
      : threads_{threads}, state_{&state} {}

  [[nodiscard]] int rank() const { return threads_.rank(); }
  [[nodiscard]] int size() const { return threads_.size(); }
  [[nodiscard]] std::string describe() const { return threads_.describe(); }
  [[nodiscard]] bool prefers_sum(std::size_t /*bytes*/) const { return state_->prefers_sum; }

  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    return threads_.message_bytes(on_device);
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    state_->batches.emplace_back();
    threads_.post(sends, receives);
  }

  void post_sum(std::span<std::uint32_t> words) {
    state_->has_summed = true;
    State::Batch& batch = state_->batches.emplace_back();
    batch.words = words;
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      const std::span term{batch.terms.emplace_back(words.size())};
      sends.push_back({peer, std::as_bytes(words)});
      receives.push_back({peer, std::as_writable_bytes(term)});
    }
    threads_.post(sends, receives);
  }

  void wait() {
    threads_.wait();
    const State::Batch& batch = state_->batches.front();
    for (const std::vector<std::uint32_t>& term : batch.terms) {
      for (std::size_t i = 0; i < term.size(); ++i) batch.words[i] += term[i];
    }
    state_->batches.pop_front();
  }

  void abandon() { threads_.abandon(); }

 private:
  ThreadTransport threads_;
  State* state_;
};

}  // namespace qcomm::detail::kit
