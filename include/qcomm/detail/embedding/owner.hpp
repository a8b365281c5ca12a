#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/embedding/history.hpp>
#include <qcomm/detail/embedding/row_major.hpp>
#include <qcomm/detail/embedding/step.hpp>
#include <span>

namespace qcomm::detail {

/// What a rank asks of a table's owner.
struct Request {
  RequestHeader header{};
  RequestWords words{};
};

/// One batch, seen from this rank's own tables: it answers requests, and collects gradients.
template <class T, class Space>
class Owner {
 public:
  /// `kept` holds what the backward call needs. The members' `launcher` lasts for one call.
  Owner(const TableSet& tables, Launcher<Space>& kept) : tables_{&tables}, kept_{&kept} {}

  /// Lists the ids of each table, rank after rank, and counts them. `own` is by table. It counts
  /// nothing if it throws.
  void read_requests(Launcher<Space>& launcher, const Step& step, const Messages<RequestHeader>& in,
                     std::span<const Request> own, History& history) {
    in.require_bytes();
    const auto ranks = static_cast<std::size_t>(tables_->ranks());
    const auto streams = launcher.template list<WordStream>(in.headers.size());
    served_ = kept_->template list<Served>(tables_->size());
    orders_ = kept_->template list<Order>(ranks * tables_->own().size());
    foreign_ = kept_->template list<const Order*>(in.headers.size());
    std::size_t next = 0;
    Order* order = orders_.data();
    for (int rank = 0; rank < tables_->ranks(); ++rank) {
      for (const std::size_t t : tables_->own()) {
        *order = {t, served_[t].rows, own[t]};
        if (rank == tables_->rank()) {
          served_[t].own_first = order->first;
        } else {
          order->request = expect(launcher, step, t, in.headers[next], streams[next]);
          foreign_[next++] = order;
        }
        served_[t].rows += order++->request.header.distinct;
      }
    }
    if (!unpack_words(launcher, streams, in.bytes)) throw damaged_message();
    for (const std::size_t t : tables_->own()) {
      if (tables_->has_ids(t))
        served_[t].ids = kept_->template take<std::uint64_t>(served_[t].rows);
    }
    const std::size_t jobs = orders_.size() * sizeof(typename Jobs<ReadRequest>::Entry) + 64;
    kept_->leave_room(2 * jobs, 2 * jobs);
    count(history, false);
    for (const Order& o : orders_) {
      if (o.request.words.ids != 0) history.add_batch(o.table);
    }
  }

  /// Takes back what `read_requests` has counted in this call. It allocates nothing.
  void uncount(History& history) {
    count(history, true);
    history.drop_new_batches();
  }

  OutgoingRows<T, Space> answer(Launcher<Space>& launcher, const Step& step,
                                std::span<const Lookup<T, Space>> lookups, const History& history) {
    check_totals(lookups);
    find_rows(launcher, lookups);
    if (step.hottest != 0) find_heats(launcher, step, lookups, history);
    const auto blocks = launcher.template list<RowBlock<T>>(foreign_.size());
    const auto labels =
        launcher.template list<typename OutgoingRows<T, Space>::Label>(blocks.size());
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      const Order& o = *foreign_[b];
      const Served& served = served_[o.table];
      blocks[b] = RowBlock<T>{.rows = rows_from(served.values, o.first, extents(o).rows),
                              .heats = served.heats == nullptr ? nullptr : served.heats + o.first,
                              .may_repeat = !tables_->has_ids(o.table)};
      labels[b] = {o.table, {o.request.header.batch, extents(o).width}};
    }
    return {launcher, step, blocks, labels};
  }

  /// The distinct rows that this rank asked of its own table.
  [[nodiscard]] Rows<T> own_rows(std::size_t t) const {
    const Served& served = served_[t];
    return rows_from(served.values, served.own_first, served.rows - served.own_first);
  }

  /// Makes room for every rank's gradients of an own table, and returns that for this rank's.
  T* expect_gradients(Launcher<Space>& launcher, std::size_t t) {
    const Extents all{served_[t].rows, tables_->width(t)};
    served_[t].gradients = launcher.template take<T>(all.size());
    return served_[t].gradients + all.offset(served_[t].own_first);
  }

  /// Sorts the ids, and lays out the `results` of each table in the memory of `lasting`. Returns
  /// where the other ranks' gradients go.
  std::span<RowTarget<T>> expect_sums(Launcher<Space>& launcher, Launcher<Space>& lasting,
                                      std::span<RowGradients<T>> results) {
    const auto targets = launcher.template list<RowTarget<T>>(foreign_.size());
    for (std::size_t b = 0; b < targets.size(); ++b) {
      const Order& o = *foreign_[b];
      targets[b] = {served_[o.table].gradients + extents(o).offset(o.first), extents(o)};
    }

    const auto own = tables_->own();
    const auto runs = launcher.template list<KeyRun>(own.size());
    KeyRun run;
    for (std::size_t k = 0; k < own.size(); ++k) {
      const std::size_t t = own[k];
      run = runs[k] = tables_->key_run(t, run, tables_->has_ids(t) ? served_[t].rows : 0);
    }
    auto* const keys = launcher.template take<std::uint64_t>(run.first + run.count);
    launcher.run(own.size(), [&](std::size_t k) {
      return ShiftIds{served_[own[k]].ids, keys + runs[k].first, static_cast<int>(runs[k].count),
                      runs[k].base};
    });
    const auto groups = group_keys(launcher, keys, runs);
    launcher.run(own.size(), [&](std::size_t k) {
      auto* const ids = lasting.template take<std::uint64_t>(groups[k].count);
      results[own[k]].ids = {reinterpret_cast<const std::int64_t*>(ids), groups[k].count};
      return ShiftIds{groups[k].keys, ids, static_cast<int>(groups[k].count), 0 - runs[k].base};
    });
    additions_ = launcher.template list<AddRows<T>>(own.size());
    for (std::size_t k = 0; k < own.size(); ++k) {
      const std::size_t t = own[k];
      const Rows<T> arrived{served_[t].gradients, nullptr, {served_[t].rows, tables_->width(t)}};
      const std::size_t size = arrived.extents.offset(groups[k].count);
      T* const sums = lasting.template take<T>(size);
      results[t].rows = tables_->has_ids(t) ? std::span<const T>{sums, size}
                                            : std::span{arrived.matrix, arrived.extents.size()};
      additions_[k] = {arrived, groups[k].order, groups[k].starts, sums, groups[k].count};
    }
    return targets;
  }

  /// Once the gradients have arrived, adds them by id, in rank order.
  void add_sums(Launcher<Space>& launcher) const {
    launcher.run(additions_.size(), [&](std::size_t k) { return additions_[k]; });
  }

 private:
  /// The rows that all ranks asked of one table, side by side.
  struct Served {
    std::size_t rows = 0;
    std::size_t own_first = 0;
    std::uint64_t* ids = nullptr;
    Rows<T> values{};  ///< These three last for one call.
    std::uint8_t* heats = nullptr;
    T* gradients = nullptr;
  };

  /// One rank's request to one table, and where its rows begin in that table's `Served`.
  struct Order {
    std::size_t table = 0;
    std::size_t first = 0;
    Request request{};
  };

  [[nodiscard]] Extents extents(const Order& o) const {
    return {o.request.header.distinct, tables_->width(o.table)};
  }

  [[nodiscard]] std::uint64_t* ids_of(const Order& o) const {
    return tables_->has_ids(o.table) ? served_[o.table].ids + o.first : nullptr;
  }

  static Rows<T> rows_from(const Rows<T>& all, std::size_t first, std::size_t count) {
    const Extents extents{count, all.extents.width};
    if (all.picks != nullptr) return {all.matrix, all.picks + first, extents};
    return {all.matrix + extents.offset(first), nullptr, extents};
  }

  void count(const History& history, bool takes_back) {
    kept_->run(orders_.size(), [&](std::size_t i) {
      const Order& o = orders_[i];
      return ReadRequest{o.request.words, ids_of(o), history.sketch(o.table), takes_back};
    });
  }

  void find_rows(Launcher<Space>& launcher, std::span<const Lookup<T, Space>> lookups) {
    launcher.run(tables_->own().size(), [&](std::size_t k) {
      const std::size_t t = tables_->own()[k];
      const Slice<const T, Space>& weights = lookups[t].weights;
      Served& served = served_[t];
      const Extents all{served.rows, tables_->width(t)};
      served.values = {weights.values.data(), served.ids, all};
      if (weights.arrangement.is_row_major()) return PickRows{};
      T* const copy = launcher.template take<T>(all.size());
      served.values = {copy, nullptr, all};
      return PickRows{
          weights.values.data(), weights.arrangement, sizeof(T) == 8, served.ids, all, copy};
    });
  }

  Request expect(Launcher<Space>& launcher, const Step& step, std::size_t t,
                 const RequestHeader& header, WordStream& stream) const {
    Request request{header, request_for(*tables_, t, header.distinct, step)};
    stream = take_words(launcher, request.words.count());
    stream.bytes = header.bytes;
    request.words.words = stream.words;
    return request;
  }

  void check_totals(std::span<const Lookup<T, Space>> lookups) const {
    std::size_t total = 0;
    for (const std::size_t t : tables_->own()) {
      tables_->check_count(t, total += served_[t].rows);
      const std::size_t given =
          lookups[t].weights.values.size() / static_cast<std::size_t>(tables_->width(t));
      if (!tables_->has_ids(t) && given != served_[t].rows) {
        throw tables_->fault(t, "the ranks' outputs have ", served_[t].rows,
                             " rows in all, but its weights have ", given);
      }
    }
  }

  void find_heats(Launcher<Space>& launcher, const Step& step,
                  std::span<const Lookup<T, Space>> lookups, const History& history) {
    const auto bad_rows = launcher.template shared<std::uint64_t>(tables_->size());
    launcher.run(tables_->own().size(), [&](std::size_t k) {
      const std::size_t t = tables_->own()[k];
      const std::span<const T> given = in_row_major(launcher, lookups[t].frequencies);
      if (given.empty() && !tables_->has_ids(t)) return FindHeats<T>{};
      Served& served = served_[t];
      served.heats = launcher.template take<std::uint8_t>(served.rows);
      return FindHeats<T>{.ids = served.ids,
                          .count = static_cast<int>(served.rows),
                          .given = given.empty() ? nullptr : given.data(),
                          .sketch = history.sketch(t),
                          .batches = history.batches(t),
                          .hottest = step.hottest,
                          .heats = served.heats,
                          .bad_row = bad_rows.device + t};
    });
    launcher.fetch(bad_rows);
    for (const std::size_t t : tables_->own()) {
      if (bad_rows.host[t] == 0) continue;
      throw tables_->fault(t, "the frequency of row ", bad_rows.host[t] - 1,
                           " is negative or NaN; use 0 or more");
    }
  }

  const TableSet* tables_;
  Launcher<Space>* kept_;
  std::span<Served> served_;  // By table.
  std::span<Order> orders_;
  std::span<const Order*> foreign_;  // Those of other ranks, in the order of their messages.
  std::span<AddRows<T>> additions_;
};

}  // namespace qcomm::detail
