#include <algorithm>
#include <array>
#include <deque>
#include <qcomm/reducers/hierarchical.hpp>
#include <qcomm/reducers/ring.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <qcomm/testing/check_reducer.hpp>
#include <qcomm/testing/check_transport.hpp>
#include <qcomm/testing/detail/summing_threads.hpp>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "transports/mailbox.hpp"

namespace qcomm::test {
namespace {

using testing::check_reducer;
using testing::check_transport;
using testing::Report;
using Names = std::set<std::string>;

Names failures_in(const std::vector<Report>& reports) {
  Names names;
  for (const Report& report : reports) {
    for (const Report::Check& check : report.checks) {
      if (!check.failure.empty()) names.insert(check.name);
    }
  }
  return names;
}

void expect_shape(const Report& report, double peers, double depth) {
  INFO(report.text());
  REQUIRE(report.passed());
  CHECK(report.ran("sums"));
  CHECK(report.figures.at("peers at 64 ranks") == peers);
  CHECK(report.figures.at("depth at 64 ranks") == depth);
}

enum class Flaw { none, wavers, no_shards, cycle, two_roots, one_owner, throws_on_ranks };

struct FlawedStar {
  Flaw flaw = Flaw::none;
  std::thread::id maker = std::this_thread::get_id();
  mutable int asked = 0;

  [[nodiscard]] std::string describe() const { return "FlawedStar"; }

  [[nodiscard]] int shards(int ranks, std::size_t count) const {
    if (flaw == Flaw::throws_on_ranks && std::this_thread::get_id() != maker) throw Error("no");
    return flaw == Flaw::no_shards && count == 0 ? 0 : ranks;
  }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    if (flaw == Flaw::wavers) return asked++ % 3;
    if (flaw == Flaw::cycle && shard.ranks == 17 && shard.index == 0 && rank > 14) return 31 - rank;
    if (flaw == Flaw::two_roots && rank == 6) return rank;
    return flaw == Flaw::one_owner ? 0 : shard.index;
  }
};

enum class Fault {
  none,
  no_ranks,
  throws_on_one_rank,
  cuts_long_messages,
  keeps_lists,
  swaps_messages,
  fails_on_empty_message,
  skips_empty_batch,
  waits_for_newest,
  hides_size,
  gives_up,
  forgets_to_add,
  own_hosts,
  stays_on_thread
};

/// Threads whose messages arrive in memory of its own, from which `wait` delivers them.
class FaultyTransport {
 public:
  struct Batch {
    std::span<const Receive> lent;
    std::vector<Receive> wanted;
    std::vector<std::vector<std::byte>> bytes;
    std::vector<std::uint64_t> sizes;
  };

  struct State {
    detail::kit::SummingThreads::State sums;
    std::deque<Batch> batches;
  };

  FaultyTransport(const ThreadTransport& threads, State& state, Fault fault)
      : inner_{threads, state.sums}, batches_{&state.batches}, fault_{fault} {
    if (fault == Fault::own_hosts) hosts_.at(static_cast<std::size_t>(threads.rank())) = 1;
  }

  [[nodiscard]] int rank() const { return inner_.rank(); }
  [[nodiscard]] int size() const { return fault_ == Fault::no_ranks ? 0 : inner_.size(); }
  [[nodiscard]] std::string describe() const { return "Faulty"; }
  [[nodiscard]] std::span<const int> hosts() const { return hosts_; }
  [[nodiscard]] bool receives_up_to() const { return true; }
  [[nodiscard]] bool allows_any_thread() const { return true; }
  [[nodiscard]] bool prefers_sum(std::size_t /*bytes*/) const { return true; }
  void abandon() { inner_.abandon(); }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    if (fault_ == Fault::throws_on_one_rank && rank() == 1) throw TransportError("unplugged");
    if (fault_ == Fault::stays_on_thread && std::this_thread::get_id() != maker_) {
      throw TransportError("wrong thread");
    }
    if (fault_ == Fault::fails_on_empty_message && !sends.empty() && sends[0].bytes.empty()) {
      throw TransportError("nothing to send");
    }
    if (fault_ == Fault::skips_empty_batch && sends.empty()) return;
    Batch& batch = batches_->emplace_back();
    batch.lent = receives;
    batch.wanted.assign(receives.begin(), receives.end());
    batch.sizes.resize(receives.size());
    std::vector<Receive> own;
    for (const Receive& receive : receives) {
      std::uint64_t* const size = &batch.sizes[own.size()];
      own.push_back({receive.peer, batch.bytes.emplace_back(receive.bytes.size()), size});
    }
    inner_.post(sends, own);
    ++unfinished_;
  }

  void post_sum(std::span<std::uint32_t> words) {
    batches_->emplace_back();
    inner_.post_sum(fault_ == Fault::forgets_to_add ? words.first(words.size() - 1) : words);
    ++unfinished_;
  }

  void wait() {
    if (batches_->empty()) throw TransportError("nothing to wait for");
    for (; unfinished_ > 0; --unfinished_) inner_.wait();
    if (fault_ == Fault::waits_for_newest && batches_->size() > 1 &&
        !batches_->front().wanted.empty()) {
      std::swap(batches_->front(), batches_->back());
    }
    Batch& batch = batches_->front();
    if (fault_ == Fault::swaps_messages && batch.sizes.size() > 2 &&
        batch.sizes[0] == batch.sizes[2]) {
      std::swap(batch.bytes[0], batch.bytes[2]);
    }
    for (std::size_t i = 0; i < batch.wanted.size(); ++i) {
      const Receive& to = fault_ == Fault::keeps_lists ? batch.lent[i] : batch.wanted[i];
      const std::size_t most = fault_ == Fault::cuts_long_messages ? 1 << 18 : to.bytes.size();
      std::copy_n(batch.bytes[i].begin(), std::min(most, to.bytes.size()), to.bytes.begin());
      if (to.size != nullptr && fault_ != Fault::hides_size) *to.size = batch.sizes[i];
    }
    batches_->pop_front();
  }

  bool wait_while(const detail::Patience& patience) {
    if (fault_ == Fault::gives_up || !patience()) return false;
    wait();
    return true;
  }

 private:
  detail::kit::SummingThreads inner_;
  std::deque<Batch>* batches_;
  Fault fault_;
  int unfinished_ = 0;
  std::array<int, 3> hosts_{};
  std::thread::id maker_ = std::this_thread::get_id();
};

std::vector<Report> reports_of(int ranks, const std::function<Report(ThreadTransport&)>& check) {
  std::vector<Report> reports(static_cast<std::size_t>(ranks));
  testing::run_ranks(ranks, [&](ThreadTransport& threads) {
    reports[static_cast<std::size_t>(threads.rank())] = check(threads);
  });
  return reports;
}

Names failures_of(Fault fault) {
  std::array<FaultyTransport::State, 3> states;
  return failures_in(reports_of(3, [&](ThreadTransport& threads) {
    FaultyTransport transport{threads, states.at(static_cast<std::size_t>(threads.rank())), fault};
    return check_transport(transport);
  }));
}

TEST_CASE("The built-in reducers pass the kit, which reports their peers and depth") {
  expect_shape(check_reducer(Ring{}), 2, 63);
  expect_shape(check_reducer(Tree{}), 6, 6);
  expect_shape(check_reducer(ScatterReduce{}), 63, 6);
  expect_shape(check_reducer(Hierarchical<>{.group_size = 8}), 14, 6);
  CHECK(check_reducer(Hierarchical<Uncompressed>{}).passed());
}

TEST_CASE("A broken reducer fails the check for its flaw") {
  const auto failures = [](Flaw flaw) { return failures_in({check_reducer(FlawedStar{flaw})}); };
  CHECK(failures(Flaw::none).empty());
  CHECK(failures(Flaw::wavers) == Names{"pure"});
  CHECK(failures(Flaw::no_shards) == Names{"trees"});
  CHECK(failures(Flaw::cycle) == Names{"trees"});
  CHECK(failures(Flaw::two_roots) == Names{"trees"});
  CHECK(failures(Flaw::one_owner) == Names{"owners"});
  CHECK(failures(Flaw::throws_on_ranks) == Names{"sums"});
}

TEST_CASE("ThreadTransport passes the kit, with its optional members") {
  const int ranks = GENERATE(1, 3);
  for (const Report& report : reports_of(ranks, &check_transport<ThreadTransport>)) {
    INFO(report.text());
    CHECK(report.passed());
    for (const char* hook : {"receives_up_to", "wait_while", "hosts", "allows_any_thread"}) {
      CHECK(report.ran(hook));
    }
  }
}

TEST_CASE("A transport needs no optional member to pass the kit") {
  Mailboxes channel;
  const auto reports = reports_of(2, [&](ThreadTransport& threads) {
    MailboxTransport transport{channel, threads.rank(), 2};
    return check_transport(transport);
  });
  CHECK(failures_in(reports).empty());
  CHECK(reports[0].ran("two batches"));
  CHECK_FALSE(reports[0].ran("wait_while"));
  CHECK(channel.unread() == 0);
}

TEST_CASE("A broken transport fails the check for its fault") {
  CHECK(failures_of(Fault::none).empty());
  CHECK(failures_of(Fault::no_ranks) == Names{"ranks"});
  CHECK(failures_of(Fault::throws_on_one_rank) == Names{"sizes"});
  CHECK(failures_of(Fault::cuts_long_messages) == Names{"sizes"});
  CHECK(failures_of(Fault::keeps_lists).contains("sizes"));
  CHECK(failures_of(Fault::swaps_messages) == Names{"order"});
  CHECK(failures_of(Fault::fails_on_empty_message).contains("empty messages"));
  CHECK(failures_of(Fault::skips_empty_batch).contains("empty batches"));
  CHECK(failures_of(Fault::waits_for_newest) == Names{"two batches"});
  CHECK(failures_of(Fault::hides_size) == Names{"receives_up_to"});
  CHECK(failures_of(Fault::gives_up) == Names{"wait_while"});
  CHECK(failures_of(Fault::forgets_to_add) == Names{"post_sum"});
  CHECK(failures_of(Fault::own_hosts) == Names{"hosts"});
  CHECK(failures_of(Fault::stays_on_thread).contains("allows_any_thread"));
}

}  // namespace
}  // namespace qcomm::test
