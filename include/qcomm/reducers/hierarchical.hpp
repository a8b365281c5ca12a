#pragma once

#include <cstddef>
#include <map>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/reducer.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {
namespace detail {

/// In place of a compressor for use within groups: the collective's own serves both levels.
struct SameCompressor {};

/// Rank s owns shard s. Each other group adds it up on one member, who sends to the owner.
class GroupedSchedule {
 public:
  /// Ranks with equal labels form a group.
  GroupedSchedule(std::string name, std::span<const int> labels) : name_{std::move(name)} {
    std::map<int, std::size_t> groups;
    for (const int label : labels) {
      const std::size_t group = groups.try_emplace(label, groups.size()).first->second;
      members_.resize(groups.size());
      members_[group].push_back(static_cast<int>(group_of_.size()));
      group_of_.push_back(group);
    }
    for (const std::vector<int>& members : members_) {
      for (const int rank : members) turns_.emplace(rank, turns_.size());
    }
  }

  [[nodiscard]] std::string describe() const { return name_; }
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }
  [[nodiscard]] int group(int rank) const { return static_cast<int>(index_of(rank)); }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    if (group(rank) == group(shard.index)) return shard.index;
    const std::vector<int>& members = members_[index_of(rank)];
    const int leader = members[turns_.at(shard.index) % members.size()];
    return leader == rank ? shard.index : leader;
  }

 private:
  [[nodiscard]] std::size_t index_of(int rank) const {
    return group_of_[static_cast<std::size_t>(rank)];
  }

  std::string name_;
  std::vector<std::size_t> group_of_;
  std::vector<std::vector<int>> members_;
  std::map<int, std::size_t> turns_;  // Ranks counted group by group, so that members take turns.
};

}  // namespace detail

/// Reduces within groups, and then across them. With G groups of S, a rank has S + G - 2 peers, and
/// what a group sends to the others does not grow with S.
template <class Within = detail::SameCompressor>
struct Hierarchical {
  int group_size = 0;  ///< Of consecutive ranks; the last group may be smaller. 0 means by host.
  /// The compressor for the way to a group's sum, in `Allreduce`. The collective's own then serves
  /// between the groups, and for the result.
  Within within{};

  [[nodiscard]] std::string describe() const {
    std::string settings = detail::text("group_size=", group_size);
    if constexpr (!std::is_same_v<Within, detail::SameCompressor>) {
      static_assert(Compressor<Within, float> || Compressor<Within, double>,
                    "Hierarchical's `within` must be a compressor, such as qcomm::Uncompressed{}.");
      settings += ", within=" + within.describe();
    }
    return "Hierarchical(" + settings + ")";
  }

  [[nodiscard]] detail::GroupedSchedule place(int ranks, std::span<const int> hosts) const {
    if (group_size < 0) {
      throw InvalidArgument(
          detail::text("Hierarchical: group_size is ", group_size, "; use 0 or more"));
    }
    if (group_size == 0 && hosts.empty()) {
      throw InvalidArgument(
          "Hierarchical: this transport does not know its hosts; give group_size");
    }
    if (group_size == 0) return {describe(), hosts};
    std::vector<int> labels(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank)
      labels[static_cast<std::size_t>(rank)] = rank / group_size;
    return {describe(), labels};
  }
};

}  // namespace qcomm
