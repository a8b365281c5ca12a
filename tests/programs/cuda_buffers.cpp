// The buffers of Thrust and libcu++ give the bits that a host vector gives. Without CUDA it checks
// the same calls on a span of host memory.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <span>
#include <string>
#include <vector>

#include "programs/verdict.hpp"

#ifdef CUB_VERSION
#error "qcomm.hpp must not include CUB."
#endif

#ifdef KOKKOS_ENABLE_CUDA
#include <thrust/device_vector.h>
#include <cuda/std/span>
#endif

namespace {

using qcomm::test::expect;
using Floats = std::vector<float>;

constexpr std::size_t ranks = 2;

Floats make_values(std::size_t rank) {
  Floats values(5000);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(std::sin(i + 7 * rank));
  return values;
}

/// Puts each rank's values in a `Vector`, passes `buffer_of` it to some calls, and returns rank
/// 0's.
template <template <class...> class Vector, class BufferOf>
Floats results(const BufferOf& buffer_of) {
  std::vector<Vector<float>> all;
  all.reserve(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank) all.emplace_back(make_values(rank));
  qcomm::testing::run_ranks(ranks, [&](const qcomm::ThreadTransport& transport) {
    Vector<float>& own = all[static_cast<std::size_t>(transport.rank())];
    qcomm::Allreduce allreduce{qcomm::BlockQuantizer{}, qcomm::Ring{}, transport};
    allreduce.sum(buffer_of(own));
    allreduce.start_mean(buffer_of(own)).wait();
  });
  const qcomm::BlockQuantizer coarse{.bits = 4};
  Vector<std::byte> stream(qcomm::max_compressed_bytes<float>(coarse, all[0].size()));
  stream.resize(qcomm::compress_into(coarse, buffer_of(all[1]), buffer_of(stream)));
  expect(qcomm::inspect(buffer_of(stream)).count == all[0].size(), "the stream has all values");
  qcomm::decompress(coarse, buffer_of(stream), buffer_of(all[0]));
  return {all[0].begin(), all[0].end()};
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const auto itself = [](auto& vector) -> auto& { return vector; };
  const Floats expected = results<std::vector>(itself);
  expect(expected != make_values(0), "the calls change the values");
  expect(results<std::vector>([](auto& vector) { return std::span{vector}; }) == expected,
         "a span works");
#ifdef KOKKOS_ENABLE_CUDA
  const auto as_span = [](auto& vector) {
    return cuda::std::span{thrust::raw_pointer_cast(vector.data()), vector.size()};
  };
  expect(results<thrust::device_vector>(itself) == expected, "a device_vector works");
  expect(results<thrust::device_vector>(as_span) == expected,
         "libcu++'s span works on device memory");
  expect(results<std::vector>(as_span) == expected, "libcu++'s span works on host memory");

  Floats on_host = make_values(0);
  std::string error;
  try {
    const Kokkos::View<float*, Kokkos::CudaSpace> misplaced{on_host.data(), on_host.size()};
    static_cast<void>(qcomm::compress(qcomm::BlockQuantizer{}, misplaced));
  } catch (const qcomm::InvalidArgument& refusal) {
    error = refusal.what();
  }
  expect(qcomm::detail::gpu_limits().reads_host_memory ||
             error.find("in host memory") != std::string::npos,
         "host memory in a device View is refused");
#endif
}
