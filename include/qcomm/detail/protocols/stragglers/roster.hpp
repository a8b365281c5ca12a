#pragma once

#include <cstdint>
#include <vector>

namespace qcomm::detail {

/// Who takes part in one reduction. The lists are in rank order.
struct Roster {
  std::uint64_t number = 0;
  std::vector<int> members;       ///< They stay until it is over.
  std::vector<int> contributors;  ///< Of the members.
  std::vector<int> owners;        ///< Of the members; each has a shard.
  double own_weight = 0;
  double total_weight = 0;
  int staleness = 0;  ///< The largest.
};

}  // namespace qcomm::detail
