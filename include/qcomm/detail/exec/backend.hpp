#pragma once

// `Backend<Space>` for every execution space of this Kokkos.

#include <cstddef>
#include <qcomm/detail/exec/cpu_backend.hpp>
#include <qcomm/detail/exec/gpu_backend.hpp>

namespace qcomm::detail {

// Every kernel goes through these. They are not inline, so that a program of many files can declare
// them `extern template`, and compile each kernel once.

template <class Space, class Kernel>
void launch_tiles(const Space& space, const Kernel& kernel, std::size_t tiles) {
  Backend<Space>::launch(space, kernel, tiles);
}

template <class Space, class Kernel>
void launch_teams(const Space& space, const Kernel& kernel, int teams) {
  Backend<Space>::launch_teams(space, kernel, teams);
}

}  // namespace qcomm::detail
