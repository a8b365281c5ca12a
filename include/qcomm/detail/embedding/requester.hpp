#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/embedding/checks.hpp>
#include <qcomm/detail/embedding/owner.hpp>
#include <span>

namespace qcomm::detail {

/// One batch, seen from the rank that trains on it: it asks for each distinct row once, expands
/// what comes, and adds the gradients by id. So no index crosses the wire for a table with ids.
template <class T, class Space>
class Requester {
 public:
  explicit Requester(const TableSet& tables) : tables_{&tables} {}

  /// By table.
  [[nodiscard]] std::span<const Request> requests() const { return requests_; }
  [[nodiscard]] std::size_t batch(std::size_t t) const { return requests_[t].header.batch; }

  Parcels<RequestHeader> ask(Launcher<Space>& launcher, const Step& step,
                             std::span<const Lookup<T, Space>> lookups, Workspace<Space>& work) {
    check_one_for_each_table(*tables_, lookups.size(), "lookups");
    requests_ = launcher.template list<Request>(lookups.size());
    const auto runs = launcher.template list<KeyRun>(lookups.size());
    KeyRun run;
    for (std::size_t t = 0; t < lookups.size(); ++t) {
      requests_[t].header.batch =
          static_cast<std::uint32_t>(ArgumentCheck{*tables_, t, work}.lookup(lookups[t]));
      run = runs[t] = tables_->key_run(t, run, lookups[t].ids.values.size);
    }
    check_overlaps(launcher, *tables_, lookups);
    group_ids(launcher, lookups, runs, run.first + run.count);

    const auto streams = launcher.template list<WordStream>(lookups.size());
    launcher.run(lookups.size(), [&](std::size_t t) {
      auto& [header, words] = requests_[t];
      header.distinct = tables_->has_ids(t) ? groups_[t].count : header.batch;
      words = request_for(*tables_, t, header.distinct, step);
      streams[t] = take_words(launcher, words.count());
      words.words = streams[t].words;
      return WriteRequest{words, groups_[t], runs[t].base};
    });
    return pack_requests(launcher, step, streams);
  }

  void receive(Launcher<Space>& launcher, const Parcels<BlockHeader>& in,
               std::span<const Lookup<T, Space>> lookups, const Owner<T, Space>& owner) {
    const auto remote = tables_->remote();
    const auto targets = launcher.template list<RowTarget<T>>(remote.size());
    for (std::size_t b = 0; b < remote.size(); ++b) {
      targets[b] = uses_[remote[b]].arrived = target_for(launcher, remote[b], lookups[remote[b]]);
    }
    decode_blocks(launcher, in, targets);
    launcher.run(lookups.size(), [&](std::size_t t) {
      const RowTarget<T>& arrived = uses_[t].arrived;
      const Rows<T> rows = tables_->is_own(t) ? owner.own_rows(t, lookups[t].weights.values.data())
                                              : Rows<T>{arrived.values, nullptr, arrived.extents};
      const std::span<T> output = lookups[t].output.values;
      if (tables_->is_own(t) && !tables_->has_ids(t)) {
        launcher.copy(output.data(), rows.matrix, output.size());
      }
      return expansion(t, rows, output.data());
    });
    launcher.run(lookups.size(), [&](std::size_t t) {
      const std::span<T> bounds = lookups[t].bounds.values;
      if (bounds.empty()) return AddRows<T>{};
      if (!tables_->is_own(t)) return expansion(t, {uses_[t].arrived.bounds}, bounds.data());
      Backend<Space>::clear(launcher.space(), bounds.data(), bounds.size_bytes());
      return AddRows<T>{};
    });
  }

  /// `gradients` is by table. Those of this rank's own tables go straight to `owner`.
  Shipment<T, Space> send_back(Launcher<Space>& launcher, const Step& step,
                               std::span<const T* const> gradients, Owner<T, Space>& owner) {
    const auto sums = launcher.template list<const T*>(gradients.size());
    launcher.run(gradients.size(), [&](std::size_t t) {
      const bool is_own = tables_->is_own(t);
      const std::size_t size = distinct(t).size();
      if (!tables_->has_ids(t)) {
        if (is_own) launcher.copy(owner.expect_gradients(launcher, t), gradients[t], size);
        sums[t] = gradients[t];
        return AddRows<T>{};
      }
      T* const out = is_own ? owner.expect_gradients(launcher, t) : launcher.template take<T>(size);
      sums[t] = out;
      return AddRows<T>{{gradients[t], uses_[t].bag_of, {batch(t), tables_->width(t)}},
                        groups_[t].order,
                        groups_[t].starts,
                        out,
                        groups_[t].count};
    });
    const auto remote = tables_->remote();
    const auto blocks = launcher.template list<RowBlock<T>>(remote.size());
    const auto labels = launcher.template list<typename Shipment<T, Space>::Label>(blocks.size());
    for (std::size_t b = 0; b < remote.size(); ++b) {
      const std::size_t t = remote[b];
      blocks[b] = RowBlock<T>{.rows = {sums[t], nullptr, distinct(t)},
                              // Without ids nothing was added, so a hot row would pay at each use.
                              .heats = tables_->has_ids(t) ? uses_[t].arrived.heats : nullptr,
                              .random = step.random.fork(t)};
      labels[b] = {t, {batch(t), tables_->width(t)}};
    }
    return {launcher, step, blocks, labels};
  }

 private:
  struct Use {
    std::uint32_t* bag_starts = nullptr;  ///< Both are null unless it is pooled.
    std::uint64_t* bag_of = nullptr;
    RowTarget<T> arrived{};
  };

  [[nodiscard]] Extents distinct(std::size_t t) const {
    return {requests_[t].header.distinct, tables_->width(t)};
  }

  void group_ids(Launcher<Space>& launcher, std::span<const Lookup<T, Space>> lookups,
                 std::span<const KeyRun> runs, std::size_t total) {
    uses_ = launcher.template list<Use>(lookups.size());
    auto* const keys = launcher.template take<std::uint64_t>(total);
    const auto faults = launcher.template shared<EntryFault>(lookups.size());
    launcher.run(lookups.size(), [&](std::size_t t) {
      const IntegerArray& ids = lookups[t].ids.values;
      const IntegerArray& offsets = lookups[t].offsets.values;
      if (offsets.size != 0) {
        uses_[t] = {launcher.template take<std::uint32_t>(offsets.size),
                    launcher.template take<std::uint64_t>(ids.size)};
      }
      return ReadIds{ids,
                     offsets,
                     tables_->rows(t),
                     runs[t].base,
                     keys + runs[t].first,
                     uses_[t].bag_starts,
                     uses_[t].bag_of,
                     faults.device + t};
    });
    groups_ = group_keys(launcher, keys, runs);
    launcher.fetch(faults);
    for (std::size_t t = 0; t < lookups.size(); ++t) {
      check_entries(*tables_, t, lookups[t], faults.host[t]);
    }
  }

  Parcels<RequestHeader> pack_requests(Launcher<Space>& launcher, const Step& step,
                                       std::span<const WordStream> by_table) {
    const auto remote = tables_->remote();
    const auto streams = launcher.template list<WordStream>(remote.size());
    for (std::size_t b = 0; b < remote.size(); ++b) streams[b] = by_table[remote[b]];
    Parcels<RequestHeader> parcels{launcher.template list<RequestHeader>(remote.size())};
    pack_words(launcher, streams, step.precision.entropy_coded, [&](std::size_t total) {
      return parcels.bytes = launcher.template take<std::byte>(total);
    });
    for (std::size_t b = 0; b < remote.size(); ++b) {
      parcels.headers[b] = requests_[remote[b]].header;
      parcels.headers[b].bytes = streams[b].bytes;
      step.traffic[remote[b]].wire_bytes += sizeof(RequestHeader) + streams[b].bytes;
    }
    return parcels;
  }

  /// Rows without ids are decoded straight into the output.
  RowTarget<T> target_for(Launcher<Space>& launcher, std::size_t t,
                          const Lookup<T, Space>& lookup) {
    const Extents extents = distinct(t);
    const auto place = [&](std::span<T> last, std::size_t size) -> T* {
      return tables_->has_ids(t) ? launcher.template take<T>(size) : last.data();
    };
    return {place(lookup.output.values, extents.size()), extents,
            lookup.bounds.values.empty() ? nullptr : place(lookup.bounds.values, extents.rows),
            launcher.template take<std::uint8_t>(extents.rows)};
  }

  /// From distinct rows to a row for each id or bag.
  [[nodiscard]] AddRows<T> expansion(std::size_t t, const Rows<T>& rows, T* out) const {
    return {rows, groups_[t].group_of, uses_[t].bag_starts, out,
            tables_->has_ids(t) ? batch(t) : 0};
  }

  const TableSet* tables_;
  std::span<Request> requests_;  // These are all by table.
  std::span<const Groups> groups_;
  std::span<Use> uses_;
};

}  // namespace qcomm::detail
