#pragma once

#include <memory>
#include <qcomm/detail/engine/agreement.hpp>
#include <qcomm/detail/engine/count_check.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/protocols/pipeline.hpp>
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
