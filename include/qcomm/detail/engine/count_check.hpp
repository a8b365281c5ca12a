#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/ports.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail {

/// What a rank sends to each rank, and expects from each.
struct PairCounts {
  std::span<const std::size_t> sent;
  std::span<const std::size_t> expected;

  /// Each message is hashed in by its sender and out by its receiver, so one number checks them
  /// all.
  [[nodiscard]] std::uint64_t imbalance(int rank) const {
    const auto hash = [](std::size_t from, std::size_t to, std::size_t count) {
      return hash_combine(hash_combine(scramble(from), to), count);
    };
    const auto own = static_cast<std::size_t>(rank);
    std::uint64_t sum = 0;
    for (std::size_t peer = 0; peer < sent.size(); ++peer) {
      sum += hash(own, peer, sent[peer]) - hash(peer, own, expected[peer]);
    }
    return sum;
  }
};

/// Finds the counts behind an imbalance.
class CountCheck {
 public:
  /// Collective. Empty on a rank whose senders all agree with it.
  std::string find_difference(Link& link, const PairCounts& counts) {
    sent_.assign(counts.sent.begin(), counts.sent.end());
    announced_ = sent_;
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < link.size(); ++peer) {
      if (peer == link.rank()) continue;
      const auto at = static_cast<std::size_t>(peer);
      sends.push_back({peer, std::as_bytes(std::span{&sent_[at], 1})});
      receives.push_back({peer, std::as_writable_bytes(std::span{&announced_[at], 1})});
    }
    link.exchange(sends, receives);
    for (std::size_t peer = 0; peer < announced_.size(); ++peer) {
      if (announced_[peer] != counts.expected[peer]) {
        return text("it expects ", counts.expected[peer], " values from rank ", peer,
                    ", which sends ", announced_[peer]);
      }
    }
    return {};
  }

 private:
  std::vector<std::uint64_t> sent_;
  std::vector<std::uint64_t> announced_;
};

}  // namespace qcomm::detail
