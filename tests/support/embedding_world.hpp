#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <qcomm/testing/ranks.hpp>
#include <string>
#include <vector>

#include "support/any_exchange.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {

/// What a `World` judges if nothing is wrong.
inline constexpr const char* no_fault = "";

/// Every rank's batch for some tables, and what an exact exchange would make of them.
template <class T>
struct World {
  static constexpr T untouched = -777;

  ExchangeSettings settings;
  std::vector<Batch<T>> batches;

  /// Skewed ids. Bags have 0 to 4 of them. Rows of a table without ids repeat.
  World(ExchangeSettings given, const std::vector<std::size_t>& batch_sizes, bool pooled = false,
        std::uint64_t seed = 1)
      : settings(std::move(given)), batches(batch_sizes.size(), Batch<T>(settings.tables.size())) {
    for (std::size_t t = 0; t < settings.tables.size(); ++t) {
      const Table& table = settings.tables[t];
      const std::vector<T> pool = gaussian<T>(1, (table.rows + 9) * table.width, 1, t)[0];
      std::vector<T>& weights = batches[owner(t)][t].weights;
      weights.assign(pool.data(), pool.data() + table.rows * table.width);
      for (std::size_t rank = 0; rank < batches.size(); ++rank) {
        const Random random = Random{seed}.fork(t).fork(rank);
        TableBatch<T>& own = batches[rank][t];
        for (std::size_t row = 0; row < batch_sizes[rank]; ++row) {
          if (table.rows != 0) {
            add_bag(own, table.rows, pooled, random.fork(row));
          } else {
            const T* const first = &pool[random.bits(row) % 9 * table.width];
            weights.insert(weights.end(), first, first + table.width);
          }
        }
        resize(rank, t, batch_sizes[rank], random.bits(0));
      }
    }
  }

  [[nodiscard]] std::size_t owner(std::size_t t) const {
    return static_cast<std::size_t>(settings.tables[t].owner.value_or(t % batches.size()));
  }

  void resize(std::size_t rank, std::size_t t, std::size_t rows, std::uint64_t seed = 1) {
    TableBatch<T>& own = batches[rank][t];
    own.output.assign(rows * settings.tables[t].width, untouched);
    own.bounds.assign(rows, untouched);
    own.gradient = gaussian<T>(1, own.output.size(), 1, seed)[0];
  }

  void set_ids(std::size_t rank, std::size_t t, const std::vector<std::int64_t>& ids) {
    batches[rank][t].ids = ids;
    resize(rank, t, ids.size());
  }

  /// Calls `body(exchange, batch)` on a thread for each rank.
  void on_host(const std::function<void(AnyExchange<T>&, Batch<T>&)>& body) {
    testing::run_ranks(static_cast<int>(batches.size()),
                       [&](const ThreadTransport& transport) {
                         body(*host_exchange<T>(settings, transport),
                              batches[static_cast<std::size_t>(transport.rank())]);
                       },
                       {.timeout = std::chrono::seconds{60}, .message_bytes = 1000});
  }

  /// The rows of the owner's weights that make an output row.
  [[nodiscard]] std::vector<std::size_t> terms(std::size_t rank, std::size_t t,
                                               std::size_t row) const {
    const TableBatch<T>& own = batches[rank][t];
    if (settings.tables[t].rows == 0) {
      for (std::size_t before = 0; before < rank; ++before) row += batches[before][t].bounds.size();
      return {row};
    }
    if (own.offsets.empty()) return {static_cast<std::size_t>(own.ids[row])};
    return {own.ids.begin() + own.offsets[row], own.ids.begin() + own.offsets[row + 1]};
  }

  /// Empty if each output row is within the bound reported for it, and that within `loosest` for
  /// each term.
  [[nodiscard]] std::string judge_forward(double loosest) const {
    return each_row([&](std::size_t rank, std::size_t t, std::size_t row) {
      const TableBatch<T>& own = batches[rank][t];
      const std::size_t width = settings.tables[t].width;
      const std::vector<std::size_t> ids = terms(rank, t, row);
      const double allowed = rank == owner(t) ? 0 : loosest * static_cast<double>(ids.size());
      bool sound = own.bounds[row] >= 0 && own.bounds[row] <= allowed;
      for (std::size_t c = 0; c < width; ++c) {
        double exact = 0;
        for (const std::size_t id : ids) exact += batches[owner(t)][t].weights[id * width + c];
        const double got = own.output[row * width + c];
        const double rounding = ids.size() > 1 ? 1e-5 : 0;
        sound = sound && (std::isfinite(exact) ? std::abs(got - exact) <= own.bounds[row] + rounding
                                               : got == exact || (got != got && exact != exact));
      }
      return sound;
    });
  }

  /// Empty if only owners hold sums, for just the ids used, within `loosest` for each other rank.
  [[nodiscard]] std::string judge_backward(double loosest) const {
    std::vector<std::map<std::size_t, std::vector<double>>> exact(settings.tables.size());
    static_cast<void>(each_row([&](std::size_t rank, std::size_t t, std::size_t row) {
      const std::size_t width = settings.tables[t].width;
      for (const std::size_t id : terms(rank, t, row)) {
        std::vector<double>& sum = exact[t].try_emplace(id, width).first->second;
        for (std::size_t c = 0; c < width; ++c)
          sum[c] += batches[rank][t].gradient[row * width + c];
      }
      return true;
    }));
    const double allowed = loosest * static_cast<double>(batches.size() - 1) + 1e-3;
    for (std::size_t t = 0; t < exact.size(); ++t) {
      std::vector<std::int64_t> ids;
      std::vector<double> sums;
      for (const auto& [id, sum] : exact[t]) {
        if (settings.tables[t].rows != 0) ids.push_back(static_cast<std::int64_t>(id));
        sums.insert(sums.end(), sum.begin(), sum.end());
      }
      const auto close = [&](double a, double b) { return std::abs(a - b) <= allowed; };
      for (std::size_t rank = 0; rank < batches.size(); ++rank) {
        const TableBatch<T>& own = batches[rank][t];
        if (rank == owner(t) ? own.summed_ids != ids || !std::ranges::equal(own.summed, sums, close)
                             : !own.summed_ids.empty() || !own.summed.empty()) {
          return detail::text("the sums of table ", t, " on rank ", rank);
        }
      }
    }
    return {};
  }

  [[nodiscard]] bool has_bits_of(const World& other, std::size_t rank) const {
    return std::ranges::equal(batches[rank], other.batches[rank], [](const auto& a, const auto& b) {
      return same_bits(a.output, b.output) && same_bits(a.bounds, b.bounds) &&
             a.summed_ids == b.summed_ids && same_bits(a.summed, b.summed);
    });
  }

 private:
  static void add_bag(TableBatch<T>& own, std::size_t rows, bool pooled, Random random) {
    if (pooled && own.offsets.empty()) own.offsets.push_back(0);
    for (std::size_t k = pooled ? random.bits(0) % 5 : 1; k > 0; --k) {
      const double share = std::pow(double{random.uniform(k)}, 6);
      own.ids.push_back(static_cast<std::int64_t>(share * static_cast<double>(rows)));
    }
    if (pooled) own.offsets.push_back(static_cast<std::int32_t>(own.ids.size()));
  }

  template <class IsSound>
  [[nodiscard]] std::string each_row(const IsSound& is_sound) const {
    for (std::size_t rank = 0; rank < batches.size(); ++rank) {
      for (std::size_t t = 0; t < settings.tables.size(); ++t) {
        for (std::size_t row = 0; row < batches[rank][t].bounds.size(); ++row) {
          if (!is_sound(rank, t, row))
            return detail::text("rank ", rank, ", table ", t, ", row ", row);
        }
      }
    }
    return {};
  }
};

/// Of many widths, one without ids, and one too large for a counter a row.
inline ExchangeSettings mixed_tables(Effort effort = Effort::fast) {
  return {{{.name = "user", .rows = 3000, .width = 12},
           {.name = "item", .rows = 300, .width = 100},
           {.rows = 1, .width = 20},
           {.name = "pooled", .width = 33},
           {.rows = 70000, .width = 1}},
          {.cold = 0.05, .scale = BoundScale::absolute, .effort = effort, .counters = 512},
          {.cold = 0.02, .scale = BoundScale::absolute, .effort = effort}};
}

template <class T>
void both_ways(AnyExchange<T>& exchange, Batch<T>& batch) {
  for (int step = 0; step < 2; ++step) {
    exchange.forward(batch, {});
    exchange.backward(batch, {});
  }
}

}  // namespace qcomm::test
