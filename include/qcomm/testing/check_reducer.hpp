#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/testing/detail/checks.hpp>
#include <qcomm/testing/ranks.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail::kit {

struct AnySchedule {
  std::string name;
  std::function<int(int, std::size_t)> shards;
  std::function<int(Shard, int)> parent;

  [[nodiscard]] std::string describe() const { return name; }
};

class ReducerChecks {
 public:
  using Placer = std::function<AnySchedule(int, std::span<const int>)>;

  explicit ReducerChecks(Placer place) : place_{std::move(place)} {}

  [[nodiscard]] testing::Report run(const std::string& name) const {
    testing::Report report;
    report.subject = name;
    // Ranks that disagree on a tree would wait for each other, so sums come last.
    if (run_check(report, "pure", [&] { each_size(&is_pure); }) && run_check(report, "trees", [&] {
          each_size(&has_trees);
          measure(report);
        })) {
      run_check(report, "owners", [&] { each_size(&has_owners); });
      run_check(report, "sums", [&] {
        for (const int ranks : {1, 2, 3, 5, 8}) add_up(ranks);
      });
    }
    return report;
  }

 private:
  static constexpr std::size_t large = std::size_t{1} << 24;

  /// Hosts have three ranks each, so that the last one is often short.
  [[nodiscard]] AnySchedule schedule_for(int ranks) const {
    std::vector<int> hosts(static_cast<std::size_t>(ranks));
    for (std::size_t rank = 0; rank < hosts.size(); ++rank)
      hosts[rank] = static_cast<int>(rank / 3);
    return place_(ranks, hosts);
  }

  void each_size(void (*check)(const AnySchedule&, int)) const {
    for (const int ranks : {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 64}) {
      check(schedule_for(ranks), ranks);
    }
  }

  static std::set<int> shard_counts(const AnySchedule& schedule, int ranks) {
    std::set<int> counts;
    for (const std::size_t count : {std::size_t{0}, std::size_t{1}, std::size_t{1000}, large}) {
      counts.insert(schedule.shards(ranks, count));
    }
    return counts;
  }

  static void is_pure(const AnySchedule& schedule, int ranks) {
    const auto answers = [&] {
      std::vector<int> all;
      for (const int shards : shard_counts(schedule, ranks)) {
        all.push_back(shards);
        for (int index = 0; index < shards; ++index) {
          for (int r = 0; r < ranks; ++r) all.push_back(schedule.parent({index, shards, ranks}, r));
        }
      }
      return all;
    };
    const std::vector<int> first = answers();
    require(first == answers(), "with ", ranks, " ranks, the same question gets two answers");
  }

  static void has_trees(const AnySchedule& schedule, int ranks) {
    for (const int shards : shard_counts(schedule, ranks)) {
      static_cast<void>(Plan{schedule, 0, ranks, shards});
    }
  }

  static void has_owners(const AnySchedule& schedule, int ranks) {
    plan_by_owner(schedule, 0, ranks, Flow::up);
  }

  /// Whole numbers add exactly in any order, and each rank's have a bit of their own.
  void add_up(int ranks) const {
    const AnySchedule schedule = schedule_for(ranks);
    const std::function<void(ThreadTransport&)> body = [&](ThreadTransport& transport) {
      Allreduce allreduce{Uncompressed{}, schedule, transport};
      for (const std::size_t count : {1U, 1000U, 20011U}) {
        const auto value = [](std::size_t i, int ranks_in_it) {
          return static_cast<float>(static_cast<int>(i % 251 + 1) * ranks_in_it);
        };
        std::vector<float> values(count);
        for (std::size_t i = 0; i < count; ++i) values[i] = value(i, 1 << transport.rank());
        allreduce.sum(values);
        for (std::size_t i = 0; i < count; ++i) {
          require(values[i] == value(i, (1 << ranks) - 1), "with ", ranks, " ranks, sum ", i,
                  " of ", count, " is wrong");
        }
      }
    };
    testing::run_ranks(ranks, body, {.timeout = std::chrono::minutes{1}});
  }

  void measure(testing::Report& report) const {
    constexpr int ranks = 64;
    const AnySchedule schedule = schedule_for(ranks);
    const int shards = schedule.shards(ranks, large);
    std::vector<std::set<int>> peers(ranks);
    for (int index = 0; index < shards; ++index) {
      for (int rank = 0; rank < ranks; ++rank) {
        const int parent = schedule.parent({index, shards, ranks}, rank);
        if (parent == rank) continue;
        peers.at(static_cast<std::size_t>(rank)).insert(parent);
        peers.at(static_cast<std::size_t>(parent)).insert(rank);
      }
    }
    std::size_t most = 0;
    for (const std::set<int>& own : peers) most = std::max(most, own.size());
    report.figures["peers at 64 ranks"] = static_cast<double>(most);
    report.figures["depth at 64 ranks"] = Plan{schedule, 0, ranks, shards}.depth;
  }

  Placer place_;
};

}  // namespace qcomm::detail::kit

namespace qcomm::testing {

/// Checks a reducer's trees for up to 64 ranks, and its sums on up to 8 threads. What the reducer
/// throws in them is reported as a failure. If it has a compressor `within`, check that with
/// `check_compressor`. See docs/extending.md.
template <class R>
[[nodiscard]] Report check_reducer(const R& reducer) {
  static_assert(Reducer<R>, "check_reducer takes a reducer, such as qcomm::Ring{}.");
  const qcomm::detail::kit::ReducerChecks checks{[&](int ranks, std::span<const int> hosts) {
    const auto placed =
        std::make_shared<qcomm::detail::Placed<R>>(qcomm::detail::place(reducer, ranks, hosts));
    return qcomm::detail::kit::AnySchedule{
        placed->describe(),
        [placed](int all, std::size_t count) { return placed->shards(all, count); },
        [placed](Shard shard, int rank) { return placed->parent(shard, rank); }};
  }};
  return checks.run(reducer.describe());
}

}  // namespace qcomm::testing
