#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <map>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/reducer.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <string>
#include <utility>

namespace qcomm {
namespace detail {

/// In place of a compressor for use within groups: the collective's own serves both levels.
struct SameCompressor {};

/// Rank s owns shard s. Each other group adds it up on one member, who sends to the owner.
class GroupedSchedule {
 public:
  /// Ranks with equal labels form a group. Groups are numbered in the order of their first ranks.
  template <class Label>  // So that only its callers compile it.
  GroupedSchedule(std::string name, std::span<const Label> labels) : name_{std::move(name)} {
    std::map<Label, int> numbers;
    for (const Label label : labels) {
      const int number = numbers.try_emplace(label, groups()).first->second;
      if (number == groups()) groups_.push_back({});
      members_.push_back({number, group_at(number).size++});
    }
    PodVector<int> models;  // By the size of a group.
    models.assign(labels.size() + 1, -1);
    for (int number = 0, first = 0; number < groups(); ++number) {
      Group& each = group_at(number);
      each.first = std::exchange(first, first + each.size);
      int& model = models[static_cast<std::size_t>(each.size)];
      each.model = model = model < 0 ? number : model;
    }
    ranks_.resize(labels.size());
    for (int rank = 0; std::cmp_less(rank, labels.size()); ++rank)
      ranks_[static_cast<std::size_t>(turn(rank))] = rank;
  }

  [[nodiscard]] std::string describe() const { return name_; }
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }
  [[nodiscard]] int group(int rank) const { return member(rank).group; }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    const int leader = rank_at(group(rank), leader_place(shard.index, group(rank)));
    return leader == rank ? shard.index : leader;
  }

 private:
  friend struct Symmetry<GroupedSchedule>;

  struct Member {
    int group = 0;
    int place = 0;  // Within the group.
  };

  struct Group {
    int first = 0;  // In `ranks_`.
    int size = 0;
    int model = 0;  // The first group of this size.
  };

  [[nodiscard]] int groups() const { return static_cast<int>(groups_.size()); }
  Group& group_at(int number) { return groups_[static_cast<std::size_t>(number)]; }
  [[nodiscard]] Group at(int number) const { return groups_[static_cast<std::size_t>(number)]; }
  [[nodiscard]] Member member(int rank) const { return members_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] int turn(int rank) const { return at(group(rank)).first + member(rank).place; }

  [[nodiscard]] int rank_at(int number, int place) const {
    const int index = at(number).first + place % at(number).size;
    return ranks_[static_cast<std::size_t>(index)];
  }

  /// The members of a group take turns to add it up for the other groups' shards.
  [[nodiscard]] int leader_place(int owner, int number) const {
    return number == group(owner) ? member(owner).place : turn(owner) % at(number).size;
  }

  std::string name_;
  PodVector<Member> members_;  // By rank.
  PodVector<Group> groups_;
  PodVector<int> ranks_;  // All ranks, group by group.
};

/// Two trees have the same shape if their owners' groups have the same size.
template <>
struct Symmetry<GroupedSchedule> {
  static constexpr bool is_known = true;

  static int model(const GroupedSchedule& schedule, Shard shard) {
    return schedule.rank_at(schedule.at(schedule.group(shard.index)).model, 0);
  }

  /// The owners' groups swap places, and each group is turned so that the leaders correspond.
  static int counterpart(const GroupedSchedule& schedule, Shard from, int to, int rank) {
    const auto [own, place] = schedule.member(rank);
    const int first = schedule.group(from.index);
    const int second = schedule.group(to);
    const int other = own == first ? second : own == second ? first : own;
    const int behind = place - schedule.leader_place(from.index, own) + schedule.at(own).size;
    return schedule.rank_at(other, schedule.leader_place(to, other) + behind);
  }
};

}  // namespace detail

/// Reduces within groups, and then across them. With G groups of S, a rank has S + G - 2 peers, and
/// what a group sends to the others does not grow with S.
template <class Within = detail::SameCompressor>
struct Hierarchical {
  /// The number of consecutive ranks in a group; the last group may be smaller. With 0, the ranks
  /// on each host form a group.
  int group_size = 0;
  /// Optional, for `Allreduce`: the compressor for the contributions to a group's sum. The
  /// collective's own compressor then encodes only the groups' sums and the result.
  Within within{};

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    std::string settings = detail::text("group_size=", group_size);
    if constexpr (!std::is_same_v<Within, detail::SameCompressor>) {
      static_assert(Compressor<Within, float> || Compressor<Within, double>,
                    "Hierarchical's `within` must be a compressor, such as qcomm::Uncompressed{}.");
      settings += ", within=" + within.describe();
    }
    return "Hierarchical(" + settings + ")";
  }

  /// Returns the schedule for these ranks: see `Reducer`. It throws `InvalidArgument` if
  /// `group_size` is negative, or if it is 0 and `hosts` is empty.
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
    detail::PodVector<int> labels(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank)
      labels[static_cast<std::size_t>(rank)] = rank / group_size;
    return {describe(), std::span<const int>{labels}};
  }
};

}  // namespace qcomm
