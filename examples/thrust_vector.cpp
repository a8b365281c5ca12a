// A CUDA program that does not use Kokkos itself. It sums a Thrust vector and a part of it, and
// then compresses the result without leaving the GPU's memory.

#include <mpi.h>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>

#include <cstddef>
#include <cstdio>
#include <cuda/std/span>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>

namespace {

void sum_and_store(int rank) {
  thrust::device_vector<float> values(1'000'000);
  thrust::sequence(values.begin(), values.end(), 0.0F, 1e-6F);

  const qcomm::ErrorBounded compressor{.absolute = 1e-4};
  qcomm::Allreduce allreduce{compressor, qcomm::ScatterReduce{},
                             qcomm::MpiTransport{MPI_COMM_WORLD}};
  allreduce.sum(values);

  // qcomm asks CUDA where a span of libcu++ points.
  const cuda::std::span<float> all{thrust::raw_pointer_cast(values.data()), values.size()};
  allreduce.mean(all.first(1000));

  thrust::device_vector<std::byte> stream(
      qcomm::max_compressed_bytes<float>(compressor, values.size()));
  stream.resize(qcomm::compress_into(compressor, values, stream));
  qcomm::decompress(compressor, stream, values);

  if (rank == 0)
    std::printf("last value %.3f, stored in %zu bytes\n", static_cast<double>(values.back()),
                stream.size());
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  sum_and_store(rank);
  MPI_Finalize();
}
