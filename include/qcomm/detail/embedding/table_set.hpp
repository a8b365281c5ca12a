#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/collectives/tables.hpp>
#include <qcomm/detail/engine/signature.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// The tables of an exchange, checked, and who owns which.
class TableSet {
 public:
  template <class = void>  // So that only its callers compile it.
  TableSet(std::vector<Table> tables, int rank, int ranks)
      : tables_{std::move(tables)}, rank_{rank}, owned_(static_cast<std::size_t>(ranks)) {
    for (std::size_t t = 0; t < size(); ++t) add(t);
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank) remote_.insert(remote_.end(), owned(peer).begin(), owned(peer).end());
    }
  }

  [[nodiscard]] std::size_t size() const { return tables_.size(); }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(owned_.size()); }
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_; }

  [[nodiscard]] std::size_t rows(std::size_t t) const { return tables_[t].rows; }
  [[nodiscard]] int width(std::size_t t) const { return static_cast<int>(tables_[t].width); }
  [[nodiscard]] bool has_ids(std::size_t t) const { return rows(t) != 0; }
  [[nodiscard]] int owner(std::size_t t) const { return tables_[t].owner.value_or(0); }
  [[nodiscard]] bool is_own(std::size_t t) const { return tables_[t].owner == rank_; }

  [[nodiscard]] std::span<const std::size_t> owned(int rank) const {
    return owned_[static_cast<std::size_t>(rank)];
  }
  [[nodiscard]] std::span<const std::size_t> own() const { return owned(rank_); }

  /// The tables that other ranks own, sorted by owner.
  [[nodiscard]] std::span<const std::size_t> remote() const { return remote_; }

  /// The keys of `count` ids, which follow those of `before`. Throws if there are too many in all.
  [[nodiscard]] KeyRun key_run(std::size_t t, const KeyRun& before, std::size_t count) const {
    const std::uint32_t first = before.first + before.count;
    check_count(t, first + count);
    return {first, static_cast<std::uint32_t>(count), bases_[t],
            has_ids(t) ? bit_width(rows(t) - 1) : 0};
  }

  void check_count(std::size_t t, std::size_t count) const {
    if (count > most_lookups) {
      throw fault(t, "the call reaches ", count, " rows; use at most ", most_lookups, " at once");
    }
  }

  template <class... Parts>
  [[nodiscard]] InvalidArgument fault(std::size_t t, const Parts&... parts) const {
    return InvalidArgument{text(name(t), ": ", parts...)};
  }

  [[nodiscard]] std::string name(std::size_t t) const {
    const std::string& given = tables_[t].name;
    return given.empty() ? text("table ", t) : text("table \"", given, "\"");
  }

  [[nodiscard]] std::string describe(std::size_t t) const {
    if (t >= size()) return text("no table ", t);
    return text(describe_up_to_owner(t), owner(t), ")");
  }

  [[nodiscard]] std::string describe_up_to_owner(std::size_t t) const {
    return text(name(t), " (", rows(t), " rows of width ", width(t), " on rank ");
  }

 private:
  static constexpr std::size_t most_lookups = std::size_t{1} << 29;
  static constexpr std::uint64_t most_rows = std::uint64_t{1} << 62;

  template <class = void>
  void add(std::size_t t) {
    Table& table = tables_[t];
    const int owner = table.owner.value_or(static_cast<int>(t % owned_.size()));
    table.owner = owner;
    if (owner < 0 || owner >= ranks()) {
      throw fault(t, "its owner is ", owner, "; use 0 to ", ranks() - 1);
    }
    if (table.width == 0 || table.width > widest_row) {
      throw fault(t, "its width is ", table.width, "; use 1 to ", widest_row);
    }
    if (table.rows > (most_rows - bases_.back()) / table.width) {
      throw fault(t, "no memory holds its ", table.rows, " rows");
    }
    bases_.push_back(bases_.back() + table.rows);
    owned_[static_cast<std::size_t>(owner)].push_back(t);
    fingerprint_ = hash_combine(fingerprint_, hash_text(describe(t)));
  }

  std::vector<Table> tables_;
  int rank_;
  std::vector<std::vector<std::size_t>> owned_;
  std::vector<std::size_t> remote_;
  PodVector<std::uint64_t> bases_ = PodVector<std::uint64_t>(1);
  std::uint64_t fingerprint_ = 0;
};

}  // namespace qcomm::detail
