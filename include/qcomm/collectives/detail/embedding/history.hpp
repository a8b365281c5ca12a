#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/collectives/detail/embedding/table_set.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <vector>

namespace qcomm::detail {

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

  [[nodiscard]] double per_batch(std::size_t t) const { return 1 / std::max(batches_[t], 1.0); }

  void halve(Workbench<Space>& bench) {
    bench.run(sketches_.size(), [&](std::size_t t) { return HalveCounts{sketches_[t]}; });
    for (double& batches : batches_) batches /= 2;
  }

 private:
  Scratch<typename Backend<Space>::Memory> memory_{"qcomm::history"};
  std::vector<Sketch> sketches_;
  std::vector<double> batches_;
};

}  // namespace qcomm::detail
