#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/detail/embedding/table_set.hpp>
#include <qcomm/detail/engine/saved_state.hpp>
#include <vector>

namespace qcomm::detail {

/// Whether these could be what a `History` saved.
inline bool fits_history(std::span<const Bytes> arrays, const TableSet& tables,
                         std::size_t counters) {
  std::size_t total = 0;
  for (const std::size_t t : tables.own()) total += std::min(tables.rows(t), counters);
  return arrays.empty() ||
         (arrays.size() == 2 && arrays[0].size() == total * sizeof(std::uint64_t) &&
          arrays[1].size() == tables.size() * sizeof(double));
}

/// How often the rows of this rank's tables have been looked up.
template <class Space>
class History {
 public:
  /// With `counters` of 0 it keeps nothing.
  History(const Space& space, const TableSet& tables, std::size_t counters)
      : sketches_(tables.size()), batches_(tables.size()) {
    std::size_t total = 0;
    for (const std::size_t t : tables.own()) {
      sketches_[t] = {nullptr, std::min(tables.rows(t), counters), tables.rows(t) <= counters};
      total += sketches_[t].size;
    }
    if (total == 0) return;
    auto* next = reinterpret_cast<std::uint64_t*>(memory_.reserve(total * sizeof(std::uint64_t)));
    Backend<Space>::clear(space, next, memory_.size());
    for (Sketch& sketch : sketches_) sketch.counters = std::exchange(next, next + sketch.size);
  }

  [[nodiscard]] std::size_t bytes() const { return memory_.size(); }
  [[nodiscard]] const Sketch& sketch(std::size_t t) const { return sketches_[t]; }

  /// One rank's batch has been counted.
  void add_batch(std::size_t t) { ++batches_[t]; }

  [[nodiscard]] double batches(std::size_t t) const { return std::max(batches_[t], 1.0); }

  /// The counters of all tables, and each table's count of batches.
  [[nodiscard]] std::vector<Bytes> save(const Space& space) const {
    const auto batches = std::as_bytes(std::span{batches_});
    std::vector<Bytes> arrays{Bytes(memory_.size()), Bytes(batches.begin(), batches.end())};
    Backend<Space>::copy(space, arrays[0].data(), memory_.data(), memory_.size());
    Backend<Space>::fence(space);
    return arrays;
  }

  /// Without arrays, it forgets.
  void load(const Space& space, std::span<const Bytes> arrays) {
    std::ranges::fill(batches_, 0);
    if (arrays.empty()) {
      if (memory_.size() != 0) Backend<Space>::clear(space, memory_.data(), memory_.size());
    } else {
      Backend<Space>::copy(space, memory_.data(), arrays[0].data(), memory_.size());
      std::ranges::copy(arrays[1], std::as_writable_bytes(std::span{batches_}).begin());
    }
    Backend<Space>::fence(space);
  }

  void halve(Launcher<Space>& launcher) {
    launcher.run(sketches_.size(), [&](std::size_t t) { return HalveCounts{sketches_[t]}; });
    for (double& batches : batches_) batches /= 2;
  }

 private:
  Scratch<typename Backend<Space>::Memory> memory_{"qcomm::history"};
  std::vector<Sketch> sketches_;
  std::vector<double> batches_;
};

}  // namespace qcomm::detail
