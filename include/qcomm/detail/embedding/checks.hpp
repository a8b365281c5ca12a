#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/embedding/table_set.hpp>
#include <qcomm/detail/engine/workspace.hpp>

namespace qcomm::detail {

/// Checks one table's arguments, as far as the host can.
template <class Space>
class ArgumentCheck {
 public:
  ArgumentCheck(const TableSet& tables, std::size_t table, Workspace<Space>& work)
      : tables_{&tables}, table_{table}, work_{&work} {}

  /// Returns the rows of the output.
  template <class T>
  [[nodiscard]] std::size_t lookup(const Lookup<T, Space>& lookup) const {
    const std::size_t ids = lookup.ids.values.size;
    const std::size_t offsets = lookup.offsets.values.size;
    usable("ids", lookup.ids.values.data, ids, lookup.ids.arrangement);
    usable("offsets", lookup.offsets.values.data, offsets, lookup.offsets.arrangement);
    std::size_t batch = offsets == 0 ? ids : offsets - 1;
    if (!tables_->has_ids(table_)) {
      if (ids + offsets != 0) throw tables_->fault(table_, "it has ids, so give its Table's rows");
      batch = lookup.output.values.size() / width();
    }
    tables_->check_count(table_, batch);
    rows("output", lookup.output, batch);
    if (!lookup.bounds.values.empty()) sized("bounds", lookup.bounds, batch, 1);
    if (tables_->is_own(table_)) check_weights(lookup);
    return batch;
  }

  template <class T>
  void rows(const char* name, const Slice<T, Space>& slice, std::size_t count) const {
    sized(name, slice, count, width());
  }

 private:
  [[nodiscard]] std::size_t width() const {
    return static_cast<std::size_t>(tables_->width(table_));
  }

  template <class T>
  void check_weights(const Lookup<T, Space>& lookup) const {
    const std::size_t count =
        tables_->has_ids(table_) ? tables_->rows(table_) : lookup.weights.values.size() / width();
    rows("weights", lookup.weights, count);
    if (!lookup.frequencies.values.empty()) sized("frequencies", lookup.frequencies, count, 1);
  }

  template <class T>
  void sized(const char* name, const Slice<T, Space>& slice, std::size_t count,
             std::size_t each) const {
    usable(name, slice.values.data(), slice.values.size(), slice.arrangement);
    if (slice.values.size() != count * each) {
      throw tables_->fault(table_, "the buffer of ", name, " has ", slice.values.size(),
                           " values, but ", count, " rows of ", each, " take ", count * each);
    }
    if (slice.columns != 0 && slice.columns != each) {
      throw tables_->fault(table_, "the View of ", name, " has ", slice.columns, " columns; use ",
                           each);
    }
  }

  void usable(const char* name, const void* data, std::size_t size,
              const Arrangement& arrangement) const {
    if (size == 0) return;
    if (data == nullptr) throw tables_->fault(table_, "the buffer of ", name, " is a null pointer");
    if (!arrangement.contiguous) {
      throw tables_->fault(table_, "the View of ", name, arrangement.describe(),
                           " is not contiguous; deep_copy it into one that is");
    }
    work_->check(data, size);
  }

  const TableSet* tables_;
  std::size_t table_;
  Workspace<Space>* work_;
};

/// What a call writes must not overlap anything else that it writes, or any weights.
template <class T, class Space>
void check_overlaps(Launcher<Space>& launcher, const TableSet& tables,
                    std::span<const Lookup<T, Space>> lookups) {
  struct Extent {
    std::uintptr_t first = 0;
    std::uintptr_t end = 0;
    std::size_t table = 0;
    bool is_written = false;
  };
  const auto ranges = launcher.template list<Extent>(3 * lookups.size());
  std::size_t count = 0;
  const auto add = [&](std::span<const T> values, std::size_t t, bool is_written) {
    const auto first = reinterpret_cast<std::uintptr_t>(values.data());
    if (!values.empty()) ranges[count++] = {first, first + values.size_bytes(), t, is_written};
  };
  for (std::size_t t = 0; t < lookups.size(); ++t) {
    add(lookups[t].output.values, t, true);
    add(lookups[t].bounds.values, t, true);
    if (tables.is_own(t)) add(lookups[t].weights.values, t, false);
  }
  std::ranges::sort(ranges.first(count), {}, &Extent::first);
  Extent furthest;
  Extent furthest_written;
  for (const Extent& range : ranges.first(count)) {
    const Extent& rival = range.is_written ? furthest : furthest_written;
    if (range.first < rival.end) {
      throw tables.fault(range.table, "one of its buffers and one of ", tables.name(rival.table),
                         " overlap");
    }
    if (range.end > furthest.end) furthest = range;
    if (range.is_written) furthest_written = range;
  }
}

inline void check_one_for_each_table(const TableSet& tables, std::size_t count, const char* what) {
  if (count != tables.size()) {
    throw InvalidArgument(text("there are ", count, " ", what, " for ", tables.size(),
                               " tables; give one for each, empty if need be"));
  }
}

template <class T, class Space>
void check_entries(const TableSet& tables, std::size_t t, const Lookup<T, Space>& lookup,
                   const EntryFault& fault) {
  const auto value = static_cast<std::int64_t>(fault.value);
  if (fault.kind == EntryFault::id) {
    throw tables.fault(t, "the id at ", fault.position, " is ", value, "; use 0 to ",
                       tables.rows(t) - 1);
  }
  if (fault.kind == EntryFault::offset) {
    throw tables.fault(t, "the offset at ", fault.position, " is ", value,
                       "; offsets must rise from 0 to the count of ids, ", lookup.ids.values.size);
  }
}

}  // namespace qcomm::detail
