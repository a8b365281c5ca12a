#pragma once

#include <cstddef>
#include <cstdint>

namespace qcomm::detail {

/// Adjacent keys that are grouped apart from the others. They lie from `base` to below the next
/// run's base, so that one sort of all runs keeps each in its place.
struct KeyRun {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::uint64_t base = 0;
  int bits = 0;  ///< Of a key less the base.
};

/// The equal keys of one run, in rising order. Positions count from the run's first key.
struct Groups {
  std::uint32_t count = 0;
  std::uint64_t* keys = nullptr;
  std::uint32_t* starts = nullptr;    ///< Group g is `order[starts[g]]` up to `starts[g + 1]`.
  std::uint32_t* order = nullptr;     ///< Positions; within a group they rise.
  std::uint32_t* group_of = nullptr;  ///< By position.
};

}  // namespace qcomm::detail
