#include "allreduce/timing.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>

#include "allreduce/world.hpp"
#include "support/numbers.hpp"

namespace bench {

void empty_token_bucket() {
  constexpr int bytes = 2 * 256 * 1024;
  static const std::vector<char> outgoing(bytes);
  static std::vector<char> incoming(bytes);
  const int next = (world_rank() + 1) % world_size();
  const int previous = (world_rank() + world_size() - 1) % world_size();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Sendrecv(outgoing.data(), bytes, MPI_CHAR, next, 0, incoming.data(), bytes, MPI_CHAR,
               previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

Batch Batch::of_bytes(std::size_t bytes) {
  constexpr std::size_t batch_bytes = std::size_t{4} << 20U;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread sets the environment.
  const std::size_t most_calls = std::getenv("QCOMM_LINK_HAS_DELAY") == nullptr ? 256 : 4;
  return {.length = bytes / sizeof(float),
          .calls = std::clamp(batch_bytes / bytes, std::size_t{1}, most_calls)};
}

double Stopwatch::sample(const Contender& contender) const {
  std::copy_n(input.begin(), batch.total_length(), values.begin());
  if (shaped_link) empty_token_bucket();
  MPI_Barrier(MPI_COMM_WORLD);
  const double seconds = seconds_of([this, &contender] {
    for (std::size_t first = 0; first < batch.total_length(); first += batch.length) {
      contender.sum(input.subspan(first, batch.length), values.subspan(first, batch.length));
    }
  });
  return over_ranks(MPI_MAX, seconds) / static_cast<double>(batch.calls);
}

std::size_t samples_within(double budget, double sample_seconds) {
  // Three samples let the median drop an outlier. A call far over the budget is long enough to
  // average its own noise.
  const double fewest = sample_seconds > 4 * budget ? 1 : 3;
  constexpr double most = 101;
  return static_cast<std::size_t>(std::clamp(budget / sample_seconds, fewest, most));
}

}  // namespace bench
