// Collectives on copies of one transport take turns.

#include <chrono>
#include <latch>
#include <qcomm/any_allreduce.hpp>
#include <string>
#include <thread>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

constexpr std::size_t count = 50000;

TEST_CASE("A call may be made while another collective's call is in flight on its transport") {
  const bool starts_both = GENERATE(false, true);
  const auto results = by_rank(3, [&](const ThreadTransport& transport) {
    qcomm::AnyAllreduce a{"none", transport};
    qcomm::AnyAllreduce b{"none/ring", transport};
    Buffers<float> sums;
    for (int step = 0; step < 10; ++step) {
      std::vector<float> x = ramp(transport.rank(), count);
      std::vector<float> y = ramp(transport.rank(), count);
      qcomm::Request request = a.start_sum(x);
      starts_both ? b.start_sum(y).wait() : b.sum(y);
      request.wait();
      sums.insert(sums.end(), {x, y});
    }
    return sums;
  });
  for (const auto& sums : results) CHECK(sums == Buffers<float>(20, ramp_sum(3, count)));
}

TEST_CASE("Two threads on one transport get their own sums, or a Mismatch") {
  const auto wrong = by_rank(2, [](const ThreadTransport& transport) {
    qcomm::AnyAllreduce a{"none", transport};
    qcomm::AnyAllreduce b{"none", transport};
    const auto work = [](qcomm::AnyAllreduce<ThreadTransport>& allreduce, float own,
                         std::string& found) {
      for (int step = 0; step < 50; ++step) {
        std::vector<float> values(2000, own);
        const std::string error = thrown_by([&] { allreduce.sum(values); });
        if (values != std::vector<float>(2000, error.empty() ? 2 * own : own))
          found = "wrong values";
        if (!error.empty() && !error.starts_with("Mismatch")) found = error;
      }
    };
    std::string of_a;
    std::string of_b;
    std::thread other{[&] { work(a, 1, of_a); }};
    work(b, 100, of_b);
    other.join();
    return of_a + of_b;
  });
  CHECK(wrong == std::vector<std::string>(2));
}

TEST_CASE("Threads that construct collectives on one transport cannot be in calls at once") {
  const auto group = ThreadTransport::group(2, {.timeout = patience});
  std::latch constructed{2};
  std::vector<std::string> errors(4);
  const auto call = [&](std::size_t rank, std::size_t index) {
    qcomm::AnyAllreduce allreduce{"none", group[rank]};
    if (rank == 0) constructed.arrive_and_wait();
    std::vector<float> values(10);
    errors[index] = thrown_by([&] { allreduce.sum(values); });
  };
  std::thread a{call, 0, 0};
  std::thread b{call, 0, 1};
  // Until rank 1 makes its calls, one of rank 0's threads waits for it, and the other for the
  // transport.
  constructed.wait();
  std::this_thread::sleep_for(std::chrono::seconds{1});
  call(1, 2);
  call(1, 3);
  a.join();
  b.join();
  CHECK_THAT(errors[0] + errors[1], contains("a transport of its own"));
  CHECK_THAT(errors[3], contains("Mismatch"));
}

}  // namespace
}  // namespace qcomm::test
