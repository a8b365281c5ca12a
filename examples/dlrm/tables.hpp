#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "clicks.hpp"

namespace dlrm {

inline constexpr std::size_t width = 64;

/// An embedding table. Only its owner holds the weights.
struct Table {
  std::string name;
  std::size_t rows = 0;
  int owner = 0;
  std::vector<float> weights;
};

template <class T>
using ByTable = std::array<T, table_count>;

using Tables = ByTable<Table>;
using Ids = ByTable<std::vector<std::int32_t>>;  ///< What one rank's samples look up.
using Rows = ByTable<std::vector<float>>;        ///< `width` values for each of those ids.

/// The gradient of one table: a row for each distinct id, added over all ranks.
struct SparseGradient {
  std::span<const std::int64_t> ids;
  std::span<const float> rows;
};

}  // namespace dlrm
