#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/detail/embedding/table_set.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// How often the rows of this rank's tables have been looked up.
class History {
 public:
  /// With `counters` of 0 it keeps nothing.
  History(const TableSet& tables, std::size_t counters)
      : sketches_(tables.size()), batches_(tables.size()), batches_before_(tables.size()) {
    for (const std::size_t t : tables.own()) {
      sketches_[t] = {nullptr, std::min(tables.rows(t), counters), tables.rows(t) <= counters};
      bytes_ += sketches_[t].size * sizeof(std::uint64_t);
    }
  }

  /// Of the counters of all its tables, which lie side by side.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] const Sketch& sketch(std::size_t t) const { return sketches_[t]; }

  /// Call it before a forward call counts. It brings the counters into the space's memory.
  template <class Space>
  void open(const Space& space) {
    auto* next = reinterpret_cast<std::uint64_t*>(counters_.on(space, bytes_));
    for (Sketch& sketch : sketches_) sketch.counters = std::exchange(next, next + sketch.size);
    std::ranges::copy(batches_, batches_before_.begin());
    is_used_ = true;
  }

  /// Records that one rank's batch of look-ups in table `t` has been counted.
  void add_batch(std::size_t t) { ++batches_[t]; }

  /// Takes back every `add_batch` since `open`.
  void drop_new_batches() { std::ranges::copy(batches_before_, batches_.begin()); }

  [[nodiscard]] double batches(std::size_t t) const { return std::max(batches_[t], 1.0); }

  template <class Space>
  void halve(Launcher<Space>& launcher) {
    launcher.run(sketches_.size(), [&](std::size_t t) { return HalveCounts{sketches_[t]}; });
    for (double& batches : batches_) batches /= 2;
  }

  /// Adds the counters and each table's count of batches to slot 0, and returns the state's bytes.
  template <class = void>  // So that only its callers compile it.
  [[nodiscard]] Bytes save(SavedState saved) const {
    const auto batches = std::as_bytes(std::span{batches_});
    if (is_used_) {
      saved.slots[0].arrays.push_back(counters_.bytes());
      saved.slots[0].arrays.push_back(batches);
    }
    return saved.write([&](std::int64_t /*slot*/, std::size_t index, std::byte* to) {
      if (index == 0) return counters_.copy_to_host(to);
      copy_bytes(batches, to);
    });
  }

  /// Takes the two arrays that `save` writes.
  void load(Bytes counters, PodVector<double> batches) {
    counters_ = StateArray{std::move(counters)};
    batches_ = std::move(batches);
    is_used_ = true;
  }

  /// Moves the counters out of Kokkos's memory, so that `save` works after `Kokkos::finalize`.
  void park() {
    Bytes counters(counters_.size());
    counters_.copy_to_host(counters.data());
    counters_ = StateArray{std::move(counters)};
  }

 private:
  StateArray counters_;
  std::size_t bytes_ = 0;
  bool is_used_ = false;
  PodVector<Sketch> sketches_;
  PodVector<double> batches_;
  PodVector<double> batches_before_;
};

}  // namespace qcomm::detail
