#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/embedding/history.hpp>
#include <qcomm/detail/engine/resume.hpp>
#include <qcomm/detail/util/read_number.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// Reads the saved states of an exchange, whose bounds and owners may have been others.

namespace qcomm::detail {

inline constexpr std::string_view exchange_name = " | EmbeddingExchange";

/// The stack that a saved state names: the exchange's own, and then its tables.
inline std::string with_tables(std::string stack, const TableSet& tables) {
  for (std::size_t t = 0; t < tables.size(); ++t) stack += ", " + tables.describe(t);
  return stack;
}

/// Takes saved states apart by table.
class SavedTables {
 public:
  /// Throws unless `saved` is of these tables, with so many counters. `own` is `with_tables`.
  template <class = void>  // So that only its callers compile it.
  SavedTables(const SavedState& saved, const std::string& own, const TableSet& tables)
      : tables_{&tables}, owners_(tables.size()) {
    if (counters_in(saved.stack) != counters_in(own) || !read_owners(saved))
      throw saved.of_other_stack(own);
    steps_ = slot_of(saved).layout.parts[0];
  }

  [[nodiscard]] std::uint64_t steps() const { return steps_; }

  [[nodiscard]] bool has_same_owners() const {
    for (std::size_t t = 0; t < owners_.size(); ++t) {
      if (std::cmp_not_equal(owners_[t], tables_->owner(t))) return false;
    }
    return true;
  }

  /// Gives `history` the counts of this rank's tables, each from the state of its old owner, which
  /// must be among `states`. It changes nothing if it throws.
  template <class = void>
  void load(std::span<const SavedState> states, std::size_t counters, History& history) const {
    Bytes counts(history.bytes());
    PodVector<double> batches(tables_->size());
    PodVector<std::size_t> taken(states.size());  // The bytes of each state's earlier tables.
    std::size_t filled = 0;
    for (std::size_t t = 0; t < tables_->size(); ++t) {
      const std::size_t bytes = std::min(tables_->rows(t), counters) * sizeof(std::uint64_t);
      const std::size_t place = tables_->is_own(t) ? std::exchange(filled, filled + bytes) : 0;
      const std::size_t old = owners_[t] - states.front().rank;
      if (old >= states.size()) continue;
      const auto& arrays = slot_of(states[old]).arrays;
      // An exchange keeps no counters while its bounds do not depend on frequencies.
      if (arrays.empty() || (bytes != 0 && arrays[0].empty())) continue;
      const std::size_t first = std::exchange(taken[old], taken[old] + bytes);
      if (taken[old] > arrays[0].size()) throw SavedState::damage();
      if (!tables_->is_own(t)) continue;
      copy_bytes(arrays[0].subspan(first, bytes), counts.data() + place);
      batches[t] = read_as<double>(&arrays[1][t * sizeof(double)]);
    }
    for (std::size_t old = 0; old < states.size() && counters != 0; ++old) {
      const auto& arrays = slot_of(states[old]).arrays;
      if (!arrays.empty() && taken[old] != arrays[0].size()) throw SavedState::damage();
    }
    history.load(std::move(counts), std::move(batches));
  }

 private:
  /// The setting of the rows' compressor, which comes first. Empty for the default.
  static std::string_view counters_in(std::string_view stack) {
    stack = stack.substr(0, stack.find(')'));
    stack.remove_prefix(std::min(stack.find("counters="), stack.size()));
    return stack.substr(0, stack.find(','));
  }

  /// False if the state is not of an exchange with these tables.
  template <class = void>
  bool read_owners(const SavedState& saved) {
    std::string_view rest = saved.stack;
    const auto skip = [&rest](std::string_view words) {
      if (!rest.starts_with(words)) return false;
      rest.remove_prefix(words.size());
      return true;
    };
    rest.remove_prefix(std::min(rest.find(exchange_name), rest.size()));
    if (!skip(exchange_name)) return false;
    for (std::size_t t = 0; t < owners_.size(); ++t) {
      if (!skip(", " + tables_->describe_up_to_owner(t))) return false;
      const std::string_view digits = rest.substr(0, rest.find(')'));
      owners_[t] = read_number<std::size_t>(digits).value_or(SIZE_MAX);
      if (owners_[t] >= saved.ranks || !skip(digits) || !skip(")")) return false;
    }
    return rest.empty();
  }

  template <class = void>
  [[nodiscard]] const SavedSlot& slot_of(const SavedState& saved) const {
    const auto found = saved.slots.find(0);
    if (found == saved.slots.end()) throw SavedState::damage();
    const SavedSlot& slot = found->second;
    const bool has_history =
        slot.arrays.size() == 2 && slot.arrays[1].size() == tables_->size() * sizeof(double);
    if (slot.layout.parts.size() != 1 || !(has_history || slot.arrays.empty()))
      throw SavedState::damage();
    return slot;
  }

  const TableSet* tables_;
  PodVector<std::size_t> owners_;
  std::uint64_t steps_ = 0;
};

}  // namespace qcomm::detail
