#pragma once

#include <Kokkos_Core.hpp>
#include <qcomm/kernels/cpu_backend.hpp>
#include <qcomm/kernels/team.hpp>

namespace qcomm::detail {

/// The phases of a `DeviceTeam` on a Kokkos team. The barrier before each lets every thread finish
/// reading what the phase may overwrite.
template <class Member>
struct KokkosThreads {
  const Member* member;

  template <class F>
  QCOMM_INLINE void each(int n, const F& f) const {
    member->team_barrier();
    Kokkos::parallel_for(Kokkos::TeamThreadRange(*member, n), f);
    member->team_barrier();
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE auto sum(int n, const F& f) const {
    using Total = decltype(f(0));
    Total total = 0;
    member->team_barrier();
    Kokkos::parallel_reduce(
        Kokkos::TeamThreadRange(*member, n), [&](int i, Total& partial) { partial += f(i); },
        total);
    member->team_barrier();
    return total;
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int once(const F& f) const {
    int result = 0;
    member->team_barrier();
    Kokkos::single(Kokkos::PerTeam(*member), [&](int& value) { value = f(); }, result);
    member->team_barrier();
    return result;
  }

  template <class Word>
  QCOMM_INLINE void prefix_sum(Word* a, int n) const {
    member->team_barrier();
    Kokkos::parallel_scan(Kokkos::TeamThreadRange(*member, n),
                          [&](int i, Word& partial, bool final) {
                            partial += a[i];
                            if (final) a[i] = partial;
                          });
    member->team_barrier();
  }
};

template <class Kernel, class Member>
struct KokkosTeams {
  Kernel kernel;

  QCOMM_INLINE void operator()(const Member& member) const {
    kernel(DeviceTeam<KokkosThreads<Member>>{{&member}}, member.league_rank());
  }
};

/// The GPU form of a team kernel. It runs on any Kokkos space that has teams of that size.
template <int Threads, class Space, class Kernel>
void launch_kokkos_teams(const Space& space, const Kernel& kernel, int teams) {
  using Policy = Kokkos::TeamPolicy<Space, Kokkos::LaunchBounds<Threads, 1>>;
  Kokkos::parallel_for(label_of<Kernel>(), Policy{space, teams, Threads},
                       KokkosTeams<Kernel, typename Policy::member_type>{kernel});
}

}  // namespace qcomm::detail
