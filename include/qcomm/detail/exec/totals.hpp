#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/backend.hpp>
#include <span>

namespace qcomm::detail {

/// Gives `launch` N zeroed integers in the space's memory, and returns what its kernels left there.
/// They lie at the start of `scratch`, all of which is zeroed.
template <std::size_t N, class Space, class Launch>
std::array<std::uint64_t, N> collect_totals(const Space& space, std::span<std::byte> scratch,
                                            const Launch& launch) {
  using B = Backend<Space>;
  std::array<std::uint64_t, N> result{};
  if (scratch.size() < sizeof result) {
    throw InvalidArgument(text("the scratch has ", scratch.size(), " bytes; use ", sizeof result));
  }
  B::clear(space, scratch.data(), scratch.size());
  launch(reinterpret_cast<std::uint64_t*>(scratch.data()));
  B::copy(space, result.data(), scratch.data(), sizeof result);
  B::fence(space);
  return result;
}

}  // namespace qcomm::detail
