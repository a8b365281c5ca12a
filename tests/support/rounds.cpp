#include "support/rounds.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace qcomm::test {
namespace {

// As in runs.cpp: buffers are not aligned, and a guard that is read spoils a scale.
constexpr std::size_t margin = 131;
constexpr double guard = -12345.678;

/// Adds a guarded region to the memory.
template <class T>
Region append(std::vector<T>& memory, std::size_t count) {
  const Region region{std::max(memory.size(), margin), count};
  memory.resize(region.first + count + margin, static_cast<T>(guard));
  return region;
}

template <class T>
std::span<T> inside(std::vector<T>& memory, const Region& region) {
  return std::span{memory}.subspan(region.first, region.count);
}

template <class T>
Region append(std::vector<T>& memory, const std::vector<T>& values) {
  const Region region = append(memory, values.size());
  std::ranges::copy(values, inside(memory, region).begin());
  return region;
}

template <class T>
std::vector<T> concatenated(const Buffers<T>& parts) {
  std::vector<T> all;
  for (const std::vector<T>& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

template <class T>
std::vector<int> lengths(const Buffers<T>& parts) {
  std::vector<int> counts;
  for (const std::vector<T>& part : parts) counts.push_back(static_cast<int>(part.size()));
  return counts;
}

bool all_are(const std::vector<int>& counts, int count) {
  return std::ranges::all_of(counts, [&](int other) { return other == count; });
}

}  // namespace

template <class T>
Round<T> Rounds<T>::allreduce(const Step<T>& step) {
  Round<T> round;
  for (const std::vector<T>& input : step.inputs) {
    WorkItem<T>& turn = round.emplace_back();
    turn.request = Request{.operation = step.operation, .output = append(turn.memory, input)};
  }
  return round;
}

template <class T>
Round<T> Rounds<T>::reduce_scatter(const Step<T>& step, const std::vector<int>& counts,
                                   Placing placing) {
  Round<T> round;
  std::size_t start = 0;
  for (const std::vector<T>& values : step.inputs) {
    const std::size_t count = counts.empty() ? values.size() / step.inputs.size()
                                             : static_cast<std::size_t>(counts[round.size()]);
    WorkItem<T>& turn = round.emplace_back();
    const Region input = append(turn.memory, values);
    const Region output =
        placing == Placing::apart ? append(turn.memory, count) : Region{input.first + start, count};
    turn.request = {Kind::reduce_scatter, step.operation, input, output, counts};
    start += count;
  }
  return round;
}

template <class T>
Round<T> Rounds<T>::all_gather(const Buffers<T>& inputs, Placing placing) {
  std::vector<int> counts = lengths(inputs);
  if (all_are(counts, counts.front())) counts.clear();
  Round<T> round;
  std::size_t start = 0;
  for (const std::vector<T>& values : inputs) {
    WorkItem<T>& turn = round.emplace_back();
    turn.original = concatenated(inputs);
    const Region output = append(turn.memory, turn.original.size());
    const Region input = placing == Placing::apart ? append(turn.memory, values.size())
                                                   : Region{output.first + start, values.size()};
    std::ranges::copy(values, inside(turn.memory, input).begin());
    turn.request = {Kind::all_gather, Operation::copy, input, output, counts};
    start += values.size();
  }
  return round;
}

template <class T>
Round<T> Rounds<T>::broadcast(const std::vector<T>& values, int ranks, int root) {
  const std::vector<T> stale(values.size(), std::numeric_limits<T>::quiet_NaN());
  Round<T> round;
  for (int rank = 0; rank < ranks; ++rank) {
    WorkItem<T>& turn = round.emplace_back();
    turn.original = values;
    const Region buffer = append(turn.memory, rank == root ? values : stale);
    turn.request = Request{.kind = Kind::broadcast, .output = buffer, .root = root};
  }
  return round;
}

template <class T>
Round<T> Rounds<T>::all_to_all(const std::vector<Buffers<T>>& parts) {
  const bool equal = std::ranges::all_of(parts, [&](const Buffers<T>& sent) {
    return all_are(lengths(sent), static_cast<int>(parts[0][0].size()));
  });
  Round<T> round;
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    Buffers<T> arriving;
    for (const Buffers<T>& sent : parts) arriving.push_back(sent[rank]);
    WorkItem<T>& turn = round.emplace_back();
    turn.original = concatenated(arriving);
    turn.request = Request{.kind = Kind::all_to_all,
                           .input = append(turn.memory, concatenated(parts[rank])),
                           .output = append(turn.memory, turn.original.size())};
    if (equal) continue;
    turn.request.counts = lengths(parts[rank]);
    turn.request.receive_counts = lengths(arriving);
  }
  return round;
}

template <class T>
Played<T> Rounds<T>::play(AnyCollectives& collectives, const WorkItem<T>& turn) {
  Played<T> played;
  std::vector<T> memory = turn.memory;
  std::vector<T> expected = turn.memory;
  try {
    played.outcome = collectives.perform(turn.request, std::span{memory});
    const std::span<T> output = inside(memory, turn.request.output);
    played.output.assign(output.begin(), output.end());
    std::ranges::copy(output, inside(expected, turn.request.output).begin());
  } catch (const InvalidArgument& error) {
    if (!turn.expects_refusal) throw;
    played.refusal = std::string{"InvalidArgument: "} + error.what();
  } catch (const Mismatch& error) {
    if (!turn.expects_refusal) throw;
    played.refusal = std::string{"Mismatch: "} + error.what();
  }
  if (!same_bits(memory, expected)) throw std::logic_error{"a call wrote where it must not"};
  return played;
}

template <class T>
std::vector<std::vector<Played<T>>> Rounds<T>::play(const Setup& setup,
                                                    const std::vector<Round<T>>& rounds) {
  const auto ranks = static_cast<std::size_t>(setup.group.ranks);
  std::vector<std::vector<Played<T>>> all(rounds.size(), std::vector<Played<T>>(ranks));
  setup.target->run_collectives(setup.stack, setup.group, [&](int rank, AnyCollectives& set) {
    const auto own = static_cast<std::size_t>(rank);
    for (std::size_t r = 0; r < rounds.size(); ++r) all[r][own] = play(set, rounds[r].at(own));
  });
  return all;
}

template <class T>
std::vector<T> Rounds<T>::joined(const std::vector<Played<T>>& played) {
  std::vector<T> all;
  for (const Played<T>& one : played) all.insert(all.end(), one.output.begin(), one.output.end());
  return all;
}

template struct Rounds<float>;
template struct Rounds<double>;

std::vector<int> uneven_counts(int ranks, int scale, int shift) {
  std::vector<int> counts;
  for (int turn = shift; turn < shift + ranks; ++turn) {
    counts.push_back(turn % 3 == 1 ? 0 : scale * (turn % 3 + 1) / 2 + turn);
  }
  return counts;
}

std::vector<Round<float>> one_of_each(int ranks, int scale) {
  using R = Rounds<float>;
  const std::vector<int> counts = uneven_counts(ranks, scale);
  const auto total = static_cast<std::size_t>(std::accumulate(counts.begin(), counts.end(), 0));
  std::vector<Buffers<float>> parts;
  parts.reserve(counts.size());
  for (int rank = 0; rank < ranks; ++rank) {
    parts.push_back(of_lengths<float>(uneven_counts(ranks, scale, rank), 100 * parts.size()));
  }
  return {R::reduce_scatter({Operation::mean, gradients<float>(ranks, total)}, counts),
          R::all_gather(of_lengths<float>(counts), Placing::in_place),
          R::broadcast(gaussian<float>(1, total).front(), ranks, ranks - 1), R::all_to_all(parts)};
}

}  // namespace qcomm::test
