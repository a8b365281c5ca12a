#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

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

/// What a call may say about its buffer. The shape and the slot must be the same on every rank.
struct CallOptions {
  Shape shape{};  ///< The buffer's extents. If given, their product must be the input's length.
  /// An integer that names the buffer. A compressor with state, such as `ErrorFeedback`, keeps one
  /// state for each slot, so give each buffer its own.
  detail::Slot slot{};
  /// Lets a call that is started work in the caller's buffers, in place of a copy. Until the
  /// request's `wait` or its destructor has returned, the program must not change the input or use
  /// the output.
  bool borrow = false;
};

/// The values of a buffer from `begin` up to, but without, `end`.
struct Interval {
  std::size_t begin = 0;  ///< The index of the first value.
  std::size_t end = 0;    ///< The index after the last value.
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
  /// `SemiAsync`: the most rounds by which a contribution in the result was late.
  int staleness = 0;
  std::size_t count = 0;  ///< `PointToPoint`: the number of elements in the message.
};

}  // namespace qcomm
