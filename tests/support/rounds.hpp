#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "support/runs.hpp"

// Calls of any collective, laid out for every rank. T is float or double.

namespace qcomm::test {

/// One rank's share in a call.
template <class T>
struct WorkItem {
  Request request{};
  std::vector<T> memory{};    ///< Its buffers, between guards.
  std::vector<T> original{};  ///< If values only move, what a lossless call delivers.
  bool expects_refusal = false;
};

/// By rank.
template <class T>
using Round = std::vector<WorkItem<T>>;

template <class T>
struct Played {
  std::vector<T> output{};
  Outcome outcome{};
  std::string refusal{};  ///< "Kind: message", if one was expected and came.
};

/// Whether the shorter of two buffers is a rank's own part of the longer.
enum class Placing { apart, in_place };

template <class T>
struct Rounds {
  static Round<T> allreduce(const Step<T>& step);
  /// Without counts, the parts are equal.
  static Round<T> reduce_scatter(const Step<T>& step, const std::vector<int>& counts = {},
                                 Placing placing = Placing::apart);
  /// This and `all_to_all` give counts only if some differ.
  static Round<T> all_gather(const Buffers<T>& inputs, Placing placing = Placing::apart);
  /// The other ranks begin with NaN, which must not be read.
  static Round<T> broadcast(const std::vector<T>& values, int ranks, int root);
  /// `parts[from][to]`
  static Round<T> all_to_all(const std::vector<Buffers<T>>& parts);

  /// Throws `std::logic_error` if anything but the output is written, or in a refusal anything.
  static Played<T> play(AnyCollectives& collectives, const WorkItem<T>& turn);
  /// Plays the rounds in order on the same collectives. The result is by round, then by rank.
  static std::vector<std::vector<Played<T>>> play(const Setup& setup,
                                                  const std::vector<Round<T>>& rounds);

  /// All ranks' outputs in order, which for `ReduceScatter` is the whole result.
  static std::vector<T> joined(const std::vector<Played<T>>& played);
};

/// Normal values in buffers of these lengths.
template <class T>
Buffers<T> of_lengths(const std::vector<int>& lengths, std::uint64_t seed = 1) {
  Buffers<T> buffers;
  for (const int length : lengths) {
    buffers.push_back(gaussian<T>(1, static_cast<std::size_t>(length), 1, seed++).front());
  }
  return buffers;
}

/// Lengths around `scale` that differ, of which every third is 0.
std::vector<int> uneven_counts(int ranks, int scale, int shift = 0);

/// A call of each kind but `Allreduce`, with uneven counts.
std::vector<Round<float>> one_of_each(int ranks, int scale);

}  // namespace qcomm::test
