#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <qcomm/detail/exec/device_team.hpp>
#include <qcomm/detail/exec/host_team.hpp>
#include <vector>

namespace qcomm::test {

/// The `Threads` of a `DeviceTeam` on a Kokkos team of CPU threads. Unlike those of the simulated
/// device they really run at once, and all of them run the code between phases.
template <class Member, int Threads>
struct KokkosThreads {
  static constexpr int threads = Threads;

  const Member* member;
  std::uint64_t* shared;

  template <class Word>
  [[nodiscard]] Word* partials() const {
    return reinterpret_cast<Word*>(shared);
  }

  template <class F>
  void each(int n, const F& f) const {
    member->team_barrier();
    for (int i = member->team_rank(); i < n; i += Threads) f(i);
    member->team_barrier();
  }

  template <class F, class Join>
  [[nodiscard]] auto reduce(int n, const F& f, const Join& join) const {
    using Total = decltype(f(0));
    each(Threads, [&](int t) {
      Total own = 0;
      for (int i = t; i < n; i += Threads) own = join(own, f(i));
      shared[t] = static_cast<std::uint64_t>(own);
    });
    Total total = 0;
    for (int t = 0; t < Threads; ++t) total = join(total, static_cast<Total>(shared[t]));
    return total;
  }

  template <class F>
  [[nodiscard]] int once(const F& f) const {
    return reduce(1, [&](int /*thread*/) { return f(); }, [](int a, int b) { return a + b; });
  }

  template <class Read, class Write>
  void exchange(const Read& read, const Write& write) const {
    each(Threads, [&](int t) {
      const auto found = read(t);
      member->team_barrier();
      write(t, found);
    });
  }

  template <class F>
  void mark(int n, std::uint32_t* marks, const F& f) const {
    each(detail::divide_up(n, 32), [&](int w) {
      detail::HostTeam::mark(detail::lesser(n - 32 * w, 32), marks + w,
                             [&](int j) { return f(32 * w + j); });
    });
  }

  static void increment(std::uint32_t* count, std::uint32_t by) {
    Kokkos::atomic_fetch_add(count, by);
  }

  static std::uint32_t await(const std::uint32_t* word) { return detail::HostTeam::await(word); }
};

template <int Threads, class Space, class Kernel>
void launch_kokkos_teams(const Space& space, const Kernel& kernel, int teams) {
  using Policy = Kokkos::TeamPolicy<Space>;
  using Member = typename Policy::member_type;
  std::vector<std::uint64_t> shared(static_cast<std::size_t>(teams) * Threads);
  Kokkos::parallel_for("test::teams", Policy{space, teams, Threads}, [&](const Member& member) {
    const int index = member.league_rank();
    std::uint64_t* const own = shared.data() + std::ptrdiff_t{index} * Threads;
    kernel(detail::DeviceTeam<KokkosThreads<Member, Threads>>{{&member, own}, {}}, index);
  });
  space.fence();
}

}  // namespace qcomm::test
