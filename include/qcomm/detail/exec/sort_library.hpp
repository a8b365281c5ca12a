#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>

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

/// Specialized where a space may have such a library.
template <class Space>
struct SortLibrary {};

#ifdef KOKKOS_ENABLE_CUDA
/// These are null unless some file of the program includes qcomm/cub_sort.hpp, so that the other
/// files need not compile CUB.
template <>
struct SortLibrary<Kokkos::Cuda> {
  static inline std::size_t (*scratch_bytes)(const Kokkos::Cuda&, const SortRequest&) = nullptr;
  static inline std::size_t (*run)(const Kokkos::Cuda&, const SortRequest&,
                                   std::span<std::byte>) = nullptr;
};
#endif

}  // namespace qcomm::detail
