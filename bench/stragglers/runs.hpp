#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/reducers/semi_async.hpp>
#include <string>
#include <vector>

#include "stragglers/task.hpp"

namespace bench {

inline constexpr std::size_t rounds_a_move = 50;
inline constexpr std::size_t rounds_a_check = 10;

struct Weather {
  int fewest = 3;  ///< Stragglers, drawn at each move.
  int most = 3;
  double step = 0.02;
  std::uint64_t seed = 0;

  /// A bit for each rank that is four times slower in the round.
  [[nodiscard]] int stragglers(std::size_t round) const;
};

enum class Method { synchronous, semi_async, shared_work };

struct Recipe {
  std::string name;
  Method method = Method::semi_async;
  qcomm::SemiAsync reducer{};
  float rate = 0;
  std::size_t rounds = 0;
};

struct Run {
  std::vector<double> times;  ///< When each round's result was first applied.
  std::vector<int> named;     ///< The bits of the stragglers named in each round, or -1.
  std::vector<double>
      losses;  ///< After each `rounds_a_check`, of the running average of the model.
};

/// Collective. Synchronous training uses MPI_Allreduce.
Run run_on_mpi(Task& task, const Recipe& recipe, const Weather& weather);

/// In this process, on a virtual clock: for tuning.
Run run_simulated(Task& task, const Recipe& recipe, const Weather& weather);

}  // namespace bench
