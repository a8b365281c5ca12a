#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/util/pod_vector.hpp>

namespace qcomm::detail {

/// The kinds of call that have succeeded, each with its largest size. The scratch memory for
/// another such call is there.
class WarmCalls {
 public:
  struct Entry {
    std::uint64_t kind = 0;  ///< A hash.
    std::size_t size = 0;
  };

  [[nodiscard]] bool has(const Entry& call) const {
    const std::size_t at = place_of(call.kind);
    return at != calls_.size() && calls_[at].kind == call.kind && calls_[at].size >= call.size;
  }

  void add(const Entry& call) {
    if (has(call)) return;
    if (calls_.size() == most) calls_.clear();
    const std::size_t at = place_of(call.kind);
    if (at == calls_.size() || calls_[at].kind != call.kind) {
      calls_.push_back(call);
      for (std::size_t i = calls_.size() - 1; i != at; --i) calls_[i] = calls_[i - 1];
    }
    calls_[at] = call;
  }

  void clear() { calls_.clear(); }

 private:
  static constexpr std::size_t most = 16384;

  [[nodiscard]] std::size_t place_of(std::uint64_t kind) const {
    const auto is_before = [kind](const Entry& entry) { return entry.kind < kind; };
    return static_cast<std::size_t>(std::partition_point(calls_.begin(), calls_.end(), is_before) -
                                    calls_.begin());
  }

  PodVector<Entry> calls_;  // Sorted by kind.
};

}  // namespace qcomm::detail
