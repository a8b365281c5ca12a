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
  /// `kept` holds what the backward call needs. The members' `launcher` lasts for one call.
  Requester(const TableSet& tables, Launcher<Space>& kept) : tables_{&tables}, kept_{&kept} {}

  /// One request for each table.
  [[nodiscard]] std::span<const Request> requests() const { return requests_; }
  [[nodiscard]] std::size_t batch(std::size_t t) const { return requests_[t].header.batch; }

  Messages<RequestHeader> ask(Launcher<Space>& launcher, const Step& step,
                              std::span<const Lookup<T, Space>> lookups, Workspace<Space>& work) {
    check_one_for_each_table(*tables_, lookups.size(), "lookups");
    requests_ = kept_->template list<Request>(lookups.size());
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
      if (!tables_->is_own(t)) uses_[t].heats = kept_->template take<std::uint8_t>(header.distinct);
      words = request_for(*tables_, t, header.distinct, step);
      streams[t] = take_words(launcher, words.count());
      words.words = streams[t].words;
      return WriteRequest{words, groups_[t], runs[t].base};
    });
    return pack_requests(launcher, step, streams);
  }

  /// Returns where the other ranks' rows go.
  std::span<RowTarget<T>> expect_rows(Launcher<Space>& launcher,
                                      std::span<const Lookup<T, Space>> lookups) {
    for (std::size_t t = 0; t < lookups.size(); ++t) {
      uses_[t].output = row_major_room(launcher, lookups[t].output);
      uses_[t].bounds = row_major_room(launcher, lookups[t].bounds);
    }
    const auto remote = tables_->remote();
    const auto targets = launcher.template list<RowTarget<T>>(remote.size());
    for (std::size_t b = 0; b < remote.size(); ++b)
      targets[b] = uses_[remote[b]].arrived = target_for(launcher, remote[b]);
    return targets;
  }

  /// Once the rows have arrived, fills the outputs.
  void expand(Launcher<Space>& launcher, std::span<const Lookup<T, Space>> lookups,
              const Owner<T, Space>& owner) const {
    launcher.run(lookups.size(), [&](std::size_t t) {
      const RowTarget<T>& arrived = uses_[t].arrived;
      const Rows<T> rows = tables_->is_own(t) ? owner.own_rows(t)
                                              : Rows<T>{arrived.values, nullptr, arrived.extents};
      const std::span<T> output = uses_[t].output;
      if (tables_->is_own(t) && !tables_->has_ids(t)) {
        launcher.copy(output.data(), rows.matrix, output.size());
      }
      return expansion(t, rows, output.data());
    });
    launcher.run(lookups.size(), [&](std::size_t t) {
      const std::span<T> bounds = uses_[t].bounds;
      if (bounds.empty()) return AddRows<T>{};
      if (!tables_->is_own(t)) return expansion(t, {uses_[t].arrived.bounds}, bounds.data());
      Backend<Space>::clear(launcher.space(), bounds.data(), bounds.size_bytes());
      return AddRows<T>{};
    });
    for (std::size_t t = 0; t < lookups.size(); ++t) {
      put_back(launcher, uses_[t].output, lookups[t].output);
      put_back(launcher, uses_[t].bounds, lookups[t].bounds);
    }
  }

  /// `gradients` is by table. Those of this rank's own tables go straight to `owner`. Without ids
  /// they are a result, and so lie in the memory of `lasting`.
  OutgoingRows<T, Space> send_back(Launcher<Space>& launcher, Launcher<Space>& lasting,
                                   const Step& step, std::span<const T* const> gradients,
                                   Owner<T, Space>& owner) {
    const auto sums = launcher.template list<const T*>(gradients.size());
    launcher.run(gradients.size(), [&](std::size_t t) {
      const bool is_own = tables_->is_own(t);
      const std::size_t size = distinct(t).size();
      if (!tables_->has_ids(t)) {
        if (is_own) launcher.copy(owner.expect_gradients(lasting, t), gradients[t], size);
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
    const auto labels =
        launcher.template list<typename OutgoingRows<T, Space>::Label>(blocks.size());
    for (std::size_t b = 0; b < remote.size(); ++b) {
      const std::size_t t = remote[b];
      blocks[b] = RowBlock<T>{.rows = {sums[t], nullptr, distinct(t)},
                              // Without ids, each use of a row sends a gradient, so heat is
                              // ignored.
                              .heats = tables_->has_ids(t) ? uses_[t].heats : nullptr,
                              .random = step.random.fork(t)};
      labels[b] = {t, {batch(t), tables_->width(t)}};
    }
    return {launcher, step, blocks, labels};
  }

 private:
  struct Use {
    std::uint32_t* bag_starts = nullptr;  ///< Both are null unless it is pooled.
    std::uint64_t* bag_of = nullptr;
    std::uint8_t* heats = nullptr;
    RowTarget<T> arrived{};  ///< These three last for the forward call, and are row-major.
    std::span<T> output{};
    std::span<T> bounds{};
  };

  [[nodiscard]] Extents distinct(std::size_t t) const {
    return {requests_[t].header.distinct, tables_->width(t)};
  }

  void group_ids(Launcher<Space>& launcher, std::span<const Lookup<T, Space>> lookups,
                 std::span<const KeyRun> runs, std::size_t total) {
    uses_ = kept_->template list<Use>(lookups.size());
    auto* const keys = launcher.template take<std::uint64_t>(total);
    const auto faults = launcher.template shared<EntryFault>(lookups.size());
    launcher.run(lookups.size(), [&](std::size_t t) {
      const IntegerArray ids = in_row_major(launcher, lookups[t].ids);
      const IntegerArray offsets = in_row_major(launcher, lookups[t].offsets);
      if (offsets.size != 0) {
        uses_[t] = {launcher.template take<std::uint32_t>(offsets.size),
                    kept_->template take<std::uint64_t>(ids.size)};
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
    groups_ = group_keys(*kept_, keys, runs);
    launcher.fetch(faults);
    for (std::size_t t = 0; t < lookups.size(); ++t) {
      check_entries(*tables_, t, lookups[t], faults.host[t]);
    }
  }

  Messages<RequestHeader> pack_requests(Launcher<Space>& launcher, const Step& step,
                                        std::span<const WordStream> by_table) {
    const auto remote = tables_->remote();
    const auto streams = launcher.template list<WordStream>(remote.size());
    for (std::size_t b = 0; b < remote.size(); ++b) streams[b] = by_table[remote[b]];
    Messages<RequestHeader> messages{launcher.template list<RequestHeader>(remote.size())};
    pack_words(launcher, streams, step.precision.entropy_coded, [&](std::size_t total) {
      return messages.bytes = launcher.template take<std::byte>(total);
    });
    for (std::size_t b = 0; b < remote.size(); ++b) {
      messages.headers[b] = requests_[remote[b]].header;
      messages.headers[b].bytes = streams[b].bytes;
      step.traffic[remote[b]].wire_bytes += sizeof(RequestHeader) + streams[b].bytes;
    }
    return messages;
  }

  /// Rows without ids are decoded straight into the output.
  RowTarget<T> target_for(Launcher<Space>& launcher, std::size_t t) const {
    const Use& use = uses_[t];
    const Extents extents = distinct(t);
    const auto place = [&](std::span<T> last, std::size_t size) -> T* {
      return tables_->has_ids(t) ? launcher.template take<T>(size) : last.data();
    };
    return {place(use.output, extents.size()), extents,
            use.bounds.empty() ? nullptr : place(use.bounds, extents.rows), use.heats};
  }

  /// The job that expands the distinct rows into one output row for each id or bag.
  [[nodiscard]] AddRows<T> expansion(std::size_t t, const Rows<T>& rows, T* out) const {
    return {rows, groups_[t].group_of, uses_[t].bag_starts, out,
            tables_->has_ids(t) ? batch(t) : 0};
  }

  const TableSet* tables_;
  Launcher<Space>* kept_;
  std::span<Request> requests_;  // These are all by table.
  std::span<const Groups> groups_;
  std::span<Use> uses_;
};

}  // namespace qcomm::detail
