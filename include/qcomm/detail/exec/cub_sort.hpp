#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/sort_library.hpp>
#include <span>

#ifdef KOKKOS_ENABLE_CUDA

#include <thrust/iterator/counting_iterator.h>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

namespace qcomm::detail {

/// Returns the scratch that it needs. Without scratch, it does nothing else.
inline std::size_t sort_with_cub(const Kokkos::Cuda& space, const SortRequest& r,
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

inline const bool sorts_with_cub = [] {
  using Library = SortLibrary<Kokkos::Cuda>;
  Library::run = &sort_with_cub;
  Library::scratch_bytes = [](const Kokkos::Cuda& space, const SortRequest& request) {
    return sort_with_cub(space, request, {});
  };
  return true;
}();

}  // namespace qcomm::detail

#endif
