#pragma once

#include <cstdint>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <type_traits>

namespace qcomm {
namespace detail {

/// Takes any integer or enumerator without a narrowing error, since slots are often loop counters.
struct Slot {
  Slot() = default;
  template <class Integer>
    requires std::is_integral_v<Integer> || std::is_enum_v<Integer>
  Slot(Integer number) : value{static_cast<std::int64_t>(number)} {}  // NOLINT(*-explicit-*)
  operator std::int64_t() const { return value; }                     // NOLINT(*-explicit-*)

  std::int64_t value = 0;
};

}  // namespace detail

/// What a call may say about its buffer. Both must be the same on every rank.
struct CallOptions {
  Shape shape{};        ///< If given, it must match the length of the input.
  detail::Slot slot{};  ///< An integer that names the buffer. State is kept by slot.
};

/// The values of a buffer from `begin` up to, but without, `end`.
struct Interval {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// What a call did.
struct Outcome {
  int contributors = 0;  ///< How many ranks' values are in the result: the fewest, if that varies.
  /// The largest error that the compressor guarantees, if it guarantees one. A sum or a mean is
  /// rounded to the element type besides.
  std::optional<double> bound{};
  double lost = 0;    ///< `Deadline`: the share of all ranks' values that is not in the result.
  bool skip = false;  ///< `Deadline`: too much was lost, so do not apply the result.
  /// `SemiAsync`: the total weight of the contributions. `Gossip`: this rank's weight.
  double weight = 0;
  int staleness = 0;  ///< `SemiAsync`: by how many rounds the latest contribution was late.
};

}  // namespace qcomm
