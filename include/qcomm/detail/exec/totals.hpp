#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/util/function_ref.hpp>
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

/// Gives `launch` the status that the caller of a codec has `given`, and returns the `assumed` size
/// without waiting. If there is none, it gives it `own`, and returns what the kernels left there.
template <class Space>
MessageStatus report_status(const Space& space, MessageStatus* given, MessageStatus* own,
                            std::size_t assumed, FunctionRef<void(MessageStatus*)> launch) {
  if (given != nullptr) {
    launch(given);
    return {assumed};
  }
  const auto found = collect_totals<2>(space, std::as_writable_bytes(std::span{own, 1}),
                                       [&](std::uint64_t* /*totals*/) { launch(own); });
  return {found[0], found[1]};
}

}  // namespace qcomm::detail
