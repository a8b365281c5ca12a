#pragma once

#include <memory>
#include <qcomm/collectives/detail/agreement.hpp>
#include <qcomm/collectives/detail/count_check.hpp>
#include <qcomm/collectives/detail/workspace.hpp>
#include <qcomm/reducers/detail/pipeline.hpp>
#include <vector>

namespace qcomm::detail {

/// All that a transport may still be reading or writing after a failure.
struct CallMemory {
  Agreement agreement;
  Pipeline pipeline;
  CountCheck counts;
  Fold<double> numbers;
  std::unique_ptr<Plan> straight;  ///< For codecs that go straight to the owner, with its parts.
  std::vector<Part> straight_parts;
  std::vector<KokkosOwned<AnyWorkspace>> workspaces;
};

}  // namespace qcomm::detail
