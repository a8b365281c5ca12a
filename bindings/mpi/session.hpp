#pragma once

#include <atomic>
#include <utility>

#include "observer.hpp"
#include "settings.hpp"

namespace qcomm::run {

/// While one lives, this thread's MPI calls are qcomm's or MPI's own, and go straight to MPI.
class Inside {
 public:
  Inside() : was_inside_{std::exchange(is_inside, true)} {}
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() { is_inside = was_inside_; }

  [[nodiscard]] bool is_outermost() const { return !was_inside_; }

 private:
  static inline thread_local bool is_inside = false;
  bool was_inside_;
};

/// What the library keeps from `MPI_Init` to `MPI_Finalize`.
struct Session {
  /// Null outside of that time.
  static inline std::atomic<Session*> current = nullptr;

  /// Ends the program if it uses another MPI than this library was built for.
  static void check_mpi();

  /// Collective on all ranks. `begin` ends the program if their options differ, and `end` reports.
  static void begin();
  static void end();

  Settings settings = Settings::from_environment();
  Observer observer{settings};
  double start = MPI_Wtime();
};

/// Prints the closing table, and writes the report if there is to be one. The tallies are those of
/// all ranks together.
void report(const Settings& settings, const Tallies& tallies, int ranks, double seconds);

}  // namespace qcomm::run
