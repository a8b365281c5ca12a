#pragma once

#include <cstdint>
#include <qcomm/detail/util/pod_vector.hpp>

namespace qcomm::detail {

/// Who takes part in one reduction. The lists are in rank order.
struct Participants {
  std::uint64_t number = 0;
  PodVector<int> members;       ///< They stay in the call until the reduction is over.
  PodVector<int> contributors;  ///< The members whose weight is not 0.
  PodVector<int> owners;        ///< The members that each own a shard.
  double own_weight = 0;
  double total_weight = 0;
  int staleness = 0;  ///< The most rounds by which a member is behind.
};

}  // namespace qcomm::detail
