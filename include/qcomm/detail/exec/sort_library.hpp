#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>

#ifdef KOKKOS_ENABLE_CUDA
#include <thrust/iterator/counting_iterator.h>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>
#endif

namespace qcomm::detail {

/// Sort (keys, positions) stably by the lowest `bits`. Then list each distinct key with its first
/// index among the sorted ones.
struct SortRequest {
  int count = 0;
  int bits = 64;
  const std::uint64_t* keys = nullptr;
  const std::uint32_t* positions = nullptr;
  std::uint64_t* sorted_keys = nullptr;
  std::uint32_t* order = nullptr;  ///< Gets the positions, sorted.
  std::uint64_t* distinct_keys = nullptr;
  std::uint32_t* starts = nullptr;  ///< Of each distinct key, without the last end.
  std::uint32_t* distinct = nullptr;
};

/// Specialized where a space has such a library.
template <class Space>
struct SortLibrary {};

#ifdef KOKKOS_ENABLE_CUDA
template <>
struct SortLibrary<Kokkos::Cuda> {
  static std::size_t scratch_bytes(const Kokkos::Cuda& space, const SortRequest& request) {
    return run(space, request, {});
  }

  /// Without scratch, CUB only says how much it needs.
  static std::size_t run(const Kokkos::Cuda& space, const SortRequest& r,
                         std::span<std::byte> scratch) {
    std::size_t to_sort = scratch.size();
    std::size_t to_select = scratch.size();
    check_gpu(
        cub::DeviceRadixSort::SortPairs(scratch.data(), to_sort, r.keys, r.sorted_keys, r.positions,
                                        r.order, r.count, 0, r.bits, stream_of(space)),
        "sort");
    check_gpu(
        cub::DeviceSelect::UniqueByKey(scratch.data(), to_select, r.sorted_keys,
                                       thrust::counting_iterator<std::uint32_t>{0}, r.distinct_keys,
                                       r.starts, r.distinct, r.count, stream_of(space)),
        "find distinct keys");
    return greater(to_sort, to_select) + 1;
  }
};
#endif

}  // namespace qcomm::detail
