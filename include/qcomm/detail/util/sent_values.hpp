#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace qcomm::detail {

/// The values that this rank is about to encode. A built-in codec may look at them once it has all
/// ranks' summary, if its messages say how to decode them.
template <class T>
struct SentValues {
  /// There are two where a rank keeps a part from the middle of its input.
  std::array<std::span<const T>, 2> parts{};
  std::span<std::byte> scratch{};  ///< Like that of `summarize`.
  bool covers_summary = true;      ///< Whether some rank encodes each value that was summarized.

  [[nodiscard]] std::size_t count() const { return parts[0].size() + parts[1].size(); }
};

}  // namespace qcomm::detail
