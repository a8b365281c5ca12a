#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/link.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <string>

namespace qcomm::detail {

/// What a rank sends to each rank, and expects from each.
struct PairCounts {
  std::span<const std::size_t> sent;
  std::span<const std::size_t> expected;

  /// A sender adds a hash of each message's ranks and count, and the receiver subtracts the hash
  /// that it expects. So the sum over all ranks is 0 if all counts match.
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

/// Finds which counts differ, when the ranks' imbalances do not add up to 0.
class CountCheck {
 public:
  /// Collective. Describes the first count that this rank does not expect, or returns "".
  __attribute__((cold)) std::string find_difference(Link& link, const PairCounts& counts) {
    sent_.clear();
    for (const std::size_t count : counts.sent) sent_.push_back(count);
    announced_ = sent_;
    PodVector<Send> sends;
    PodVector<Receive> receives;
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
  PodVector<std::uint64_t> sent_;
  PodVector<std::uint64_t> announced_;
};

}  // namespace qcomm::detail
