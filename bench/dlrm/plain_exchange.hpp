#pragma once

#include <memory>

#include "dlrm/exchange.hpp"

namespace bench {

enum class RowFormat {
  float32,
  fp16,
  int8,  ///< With a float32 scale and offset for each row.
};

/// The usual exchange: one MPI_Alltoallv each way, with a row for every look-up. A rank's own
/// tables stay exact. Its traffic counts the rows alone, and not the ids.
std::unique_ptr<dlrm::Exchange> plain_exchange(RowFormat format);

/// Delivers zeros for every row, which leaves the model only the numbers to learn from.
std::unique_ptr<dlrm::Exchange> no_embeddings();

}  // namespace bench
