#pragma once

#include <memory>
#include <qcomm/detail/engine/job.hpp>
#include <qcomm/detail/protocols/plan.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// The schedule of an all-to-all.
class Pairwise {
 public:
  Pairwise(int rank, int ranks) : plan_{std::make_unique<Plan>(plan_pairwise(rank, ranks))} {}

  [[nodiscard]] const Plan& plan() const { return *plan_; }

  /// One for each route. Both sides label a part with its receiver.
  std::span<const Part> parts(const Split& sent, const Split& received) {
    parts_.clear();
    for (const Route& route : plan_->routes) {
      const int peer = route.parent;
      parts_.push_back(route.merges
                           ? Part{sent.count(peer), sent.start(peer), 0, peer}
                           : Part{received.count(peer), 0, received.start(peer), plan_->rank});
    }
    return parts_;
  }

 private:
  std::unique_ptr<Plan> plan_;  // Workspaces know a plan by its address.
  std::vector<Part> parts_;
};

}  // namespace qcomm::detail
