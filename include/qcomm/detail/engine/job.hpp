#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <qcomm/detail/engine/count_check.hpp>
#include <qcomm/detail/engine/counts.hpp>
#include <qcomm/detail/engine/signature.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// One call of any collective. Its `prepare` step checks the arguments and fills in the rest.
template <class T>
struct Job {
  Operation operation = Operation::copy;
  Signature signature{};
  Shape shape{};
  Shape view_shape{};
  std::span<const T> input{};  ///< All that this rank may encode.
  std::span<T> output{};
  int contributors = 0;     ///< If not all ranks.
  double limit = HUGE_VAL;  ///< From which the caller's own element type overflows.

  const Plan* plan = nullptr;
  /// For each route; without them the whole buffer is cut evenly.
  std::span<const Part> parts{};
  Part own{};  ///< Copied from the input to the output before anything is sent.
  PairCounts pairs{};
};

/// The counts of each rank's part of a buffer, and where the parts begin.
class Split {
 public:
  /// Without `counts`, the parts are equal. Throws unless they fill the buffer.
  void assign(const Counts& counts, int ranks, std::size_t length, const char* buffer) {
    const auto size = static_cast<std::size_t>(ranks);
    if (!counts.is_given() && length % size != 0) {
      throw InvalidArgument(text("the ", buffer, "'s ", length, " values do not make ", ranks,
                                 " equal parts; give their counts"));
    }
    if (counts.is_given() && counts.size() != size) {
      throw InvalidArgument(text("the ", buffer, " has ", counts.size(), " counts; give ", ranks));
    }
    counts_.assign(size, length / size);
    for (std::size_t rank = 0; rank < counts.size(); ++rank) counts_[rank] = counts[rank];
    starts_.clear();
    std::size_t total = 0;
    for (const std::size_t count : counts_) {
      if (count > length) {
        throw InvalidArgument(
            text("a count is ", count, ", but the ", buffer, " has ", length, " values"));
      }
      starts_.push_back(total);
      total += count;
    }
    if (total != length) {
      throw InvalidArgument(
          text("the counts add up to ", total, ", but the ", buffer, " has ", length, " values"));
    }
  }

  [[nodiscard]] std::span<const std::size_t> counts() const { return counts_; }
  [[nodiscard]] std::size_t count(int rank) const {
    return counts_[static_cast<std::size_t>(rank)];
  }
  [[nodiscard]] std::size_t start(int rank) const {
    return starts_[static_cast<std::size_t>(rank)];
  }

  void require_own(int rank, std::size_t length, const char* buffer) const {
    if (length != count(rank)) {
      throw InvalidArgument(
          text("the ", buffer, " has ", length, " values, but this rank's part has ", count(rank)));
    }
  }

 private:
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> starts_;
};

template <class T>
bool overlap(std::span<const T> a, std::span<const T> b) {
  return !a.empty() && !b.empty() && std::less<>{}(a.data(), b.data() + b.size()) &&
         std::less<>{}(b.data(), a.data() + a.size());
}

/// The checks for a call with two buffers. They may overlap only if `own` is in place in both.
template <class T, class In>
void check_pair(const Buffer<In>& input, const Buffer<T>& output, const Shape& shape,
                const Part* own) {
  check_buffer(input, shape);
  check_buffer(output);
  if (!input.arrangement.is_row_major() || !output.arrangement.is_row_major()) {
    throw InvalidArgument("parts are cut in row-major order; use LayoutRight, or one dimension");
  }
  const std::span<const T> from = input.values;
  const std::span<const T> to = output.values;
  if (overlap(from, to) &&
      (own == nullptr || from.data() + own->input != to.data() + own->output)) {
    throw InvalidArgument("the input and the output overlap");
  }
}

/// Ranks whose inputs differ in length must still agree on the faster dimensions.
inline Shape without_slowest(const Shape& shape) {
  if (shape.dimensions() == 3) return {shape.extent(1), shape.extent(2)};
  return shape.dimensions() == 2 ? Shape{shape.extent(1)} : Shape{};
}

}  // namespace qcomm::detail
