// Rebuilds an image from its projections (SIRT), once with MPI's collectives and once with qcomm's.
// Each rank has some of the projections, and owns some of the image's rows.
//
//   mpirun -n 4 tomography [BOUND [SIZE]]

#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <vector>

#include "scanner.hpp"

namespace {

constexpr int directions = 48;
constexpr int steps = 20;

struct Problem {
  int rank = 0;
  int size;                 // The image's width and height.
  std::vector<int> counts;  // The pixels that each rank owns.
  std::vector<int> starts;
  std::vector<Projection> projections;

  Problem(const Image& object, int width) : size{width} {
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int r = 0; r < ranks; ++r) {
      starts.push_back(size * r / ranks * size);
      counts.push_back(size * (r + 1) / ranks * size - starts.back());
    }
    for (int direction = rank; direction < directions; direction += ranks) {
      projections.emplace_back(object, std::size_t(size), direction, directions);
    }
  }

  [[nodiscard]] int own_pixels() const { return counts[std::size_t(rank)]; }
};

template <class ReduceScatter, class AllGather>
Image solve(const Problem& problem, ReduceScatter reduce_scatter, AllGather all_gather) {
  Image image(std::size_t(problem.size * problem.size));
  Image own(std::size_t(problem.own_pixels()));
  Image own_correction(own.size());
  for (int step = 0; step < steps; ++step) {
    Image correction(image.size());
    for (const Projection& projection : problem.projections) {
      projection.add_correction(image, 1.0 / directions, correction);
    }
    reduce_scatter(correction, own_correction);
    for (std::size_t i = 0; i < own.size(); ++i) {
      own[i] = std::max(own[i] + own_correction[i], 0.0F);  // No density is negative.
    }
    all_gather(own, image);
  }
  return image;
}

Image solve_with_mpi(const Problem& p) {
  return solve(
      p,
      [&](const Image& whole, Image& own) {
        MPI_Reduce_scatter(whole.data(), own.data(), p.counts.data(), MPI_FLOAT, MPI_SUM,
                           MPI_COMM_WORLD);
      },
      [&](const Image& own, Image& whole) {
        MPI_Allgatherv(own.data(), p.own_pixels(), MPI_FLOAT, whole.data(), p.counts.data(),
                       p.starts.data(), MPI_FLOAT, MPI_COMM_WORLD);
      });
}

void report_traffic(const char* name, const qcomm::Stats& stats, int rank) {
  double bytes[] = {double(stats.wire_bytes), double(stats.raw_bytes)};
  MPI_Allreduce(MPI_IN_PLACE, bytes, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%-16s%.0f bytes sent, in place of %.0f\n", name, bytes[0], bytes[1]);
}

Image solve_with_qcomm(const Problem& p, double bound) {
  const qcomm::ErrorBounded compressor{.absolute = bound};
  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  qcomm::ReduceScatter reduce_scatter{compressor, qcomm::ScatterReduce{}, transport};
  qcomm::AllGather all_gather{compressor, qcomm::ScatterReduce{}, transport};
  Image image = solve(
      p,
      [&](const Image& whole, Image& own) {
        reduce_scatter.sum(whole, own, p.counts, {.shape = {p.size, p.size}});
      },
      [&](const Image& own, Image& whole) {
        all_gather.gather(own, whole, p.counts, {.shape = {p.own_pixels() / p.size, p.size}});
      });
  report_traffic("ReduceScatter", reduce_scatter.stats(), p.rank);
  report_traffic("AllGather", all_gather.stats(), p.rank);
  return image;
}

double rms_difference(const Image& a, const Image& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b[i], 2);
  return std::sqrt(squares / double(a.size()));
}

bool compare_runs(double bound, int size) {
  const Image object = phantom(std::size_t(size));
  const Problem problem{object, size};
  const Image exact = solve_with_mpi(problem);
  const Image compressed = solve_with_qcomm(problem, bound);

  // A step does not amplify earlier errors, and adds those of two collectives and of rounding.
  const double limit = steps * (2 * bound + 1e-6);
  const double difference = rms_difference(compressed, exact);
  if (problem.rank == 0) {
    std::printf("bound           %g in each collective, on densities from 0 to 1\n", bound);
    std::printf("difference      %.2e RMS from the MPI run; %d steps allow %.2e\n", difference,
                steps, limit);
    std::printf("from the object %.5f RMS with MPI, %.5f with qcomm\n",
                rms_difference(exact, object), rms_difference(compressed, object));
  }
  return difference <= limit;
}

/// NaN if it is not a number.
double number(const char* text) {
  char* rest = nullptr;
  const double value = std::strtod(text, &rest);
  return *rest == '\0' ? value : std::nan("");
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const double bound = argc > 1 ? number(argv[1]) : 1e-4;
  const double size = argc > 2 ? number(argv[2]) : 512;
  const bool usable =
      argc <= 3 && bound > 0 && bound <= 1 && size >= 1 && size <= 8192 && size == std::floor(size);
  if (!usable) {
    std::fputs("usage: tomography [BOUND [SIZE]], with 0 < BOUND <= 1 and SIZE from 1 to 8192\n",
               stderr);
  }
  const bool agree = usable && compare_runs(bound, int(size));
  MPI_Finalize();
  return agree ? 0 : 1;
}
