#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>

namespace demo {

/// Calls `visit` with an instance of each of Kokkos's backends, the default one last.
template <class Visit>
void for_each_backend(const Visit& visit) {
  using Host = Kokkos::DefaultHostExecutionSpace;
#ifdef KOKKOS_ENABLE_SERIAL
  if constexpr (!std::is_same_v<Host, Kokkos::Serial>) visit(Kokkos::Serial{});
#endif
  visit(Host{});
  if constexpr (!std::is_same_v<Host, Kokkos::DefaultExecutionSpace>)
    visit(Kokkos::DefaultExecutionSpace{});
}

}  // namespace demo
