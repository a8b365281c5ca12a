// Receives that are served while their thread waits elsewhere, and links beside other threads.

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <qcomm/qcomm.hpp>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Link = PointToPoint<Uncompressed, ThreadTransport>;
using Floats = std::vector<float>;

/// Notes whether it is abandoned in the middle of a wait. That wait ends by itself.
struct Watched : ThreadTransport {
  bool wait_while(const detail::Patience& /*may_wait*/) {
    *is_waiting = true;
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    *is_waiting = false;
    throw Timeout{"nothing came"};
  }

  void abandon() {
    if (*is_waiting) *was_disturbed = true;
    ThreadTransport::abandon();
  }

  std::atomic<bool>* is_waiting;
  std::atomic<bool>* was_disturbed;
};

TEST_CASE("Links may begin and cease to have receives under way in any order") {
  constexpr std::size_t links = 3;
  std::array<std::unique_ptr<Link>, links> link;
  std::array<qcomm::Request, links> request;
  std::array<bool, links> is_receiving{};
  std::vector<Floats> received(links, Floats(1));
  std::mt19937 random{1};
  for (int draw = 1; draw <= 200; ++draw) {
    const auto step = static_cast<float>(draw);
    const std::size_t i = random() % links;
    if (!link[i]) link[i] = std::make_unique<Link>(Uncompressed{}, ThreadTransport::group(1)[0]);
    is_receiving[i] = !is_receiving[i];
    if (is_receiving[i]) {
      request[i] = link[i]->start_receive(received[i], 0);
      continue;
    }
    link[i]->send(Floats{step}, 0);
    request[i].wait();
    CHECK(received[i][0] == step);
    if (random() % 2 == 0) link[i].reset();
  }
}

TEST_CASE("A callback cannot use a collective or a request, and they stay usable") {
  const auto group = ThreadTransport::group(2);
  Link receiver{Uncompressed{}, group[0]};
  Link sender{Uncompressed{}, group[1]};
  Link other{Uncompressed{}, ThreadTransport::group(1)[0]};
  Allreduce allreduce{Uncompressed{}, Ring{}, ThreadTransport::group(1)[0]};
  Floats received(1);
  Floats passed_on(1);
  qcomm::Request request = other.start_receive(passed_on, 0);
  std::array<std::string, 6> errors;
  receiver.start_receive(received, 1).then([&](const Outcome&, const std::exception_ptr&) noexcept {
    errors = {thrown_by([&] { other.send(received, 0); }),
              thrown_by([&] { receiver.progress(); }),
              thrown_by([&] { request.wait(); }),
              thrown_by([&] { allreduce.sum(received); }),
              thrown_by([&] { static_cast<void>(allreduce.start_sum(received)); }),
              thrown_by([&] { allreduce.reset(); })};
  });
  sender.send(Floats{7}, 0);
  other.progress();
  for (const std::string& error : errors) CHECK_THAT(error, contains("callback cannot use"));
  allreduce.start_sum(received).wait();
  other.send(received, 0);
  request.wait();
  CHECK(passed_on[0] == 7);
}

TEST_CASE("A link may move to another thread while its first thread goes on serving") {
  const auto group = ThreadTransport::group(2);
  Link receiver{Uncompressed{}, group[0]};
  Link sender{Uncompressed{}, group[1]};
  for (int step = 1; step <= 50; ++step) {
    Floats received(1);
    std::atomic<int> callbacks = 0;
    qcomm::Request request = receiver.start_receive(received, 1);
    sender.send(Floats{static_cast<float>(step)}, 0);
    std::thread next{[&] {
      static_cast<void>(step % 2 == 0 ? receiver.stats().calls : receiver.save().size());
      request.then([&](const Outcome&, const std::exception_ptr&) noexcept { ++callbacks; });
      while (callbacks == 0) receiver.progress();
    }};
    for (; callbacks == 0; std::this_thread::yield()) sender.progress();
    next.join();
    CHECK(callbacks == 1);
    CHECK(received[0] == static_cast<float>(step));
  }
}

TEST_CASE("A link that fails does not abandon the transport under a started call") {
  std::atomic<bool> is_waiting = false;
  std::atomic<bool> was_disturbed = false;
  const auto group = ThreadTransport::group(2, {.timeout = std::chrono::milliseconds{5}});
  const Watched transport{group[0], &is_waiting, &was_disturbed};
  Allreduce allreduce{Uncompressed{}, Ring{}, transport};
  PointToPoint link{Uncompressed{}, transport};
  Floats values(4);
  Floats received(4);
  qcomm::Request request = allreduce.start_sum(values);
  while (!is_waiting && !request.test()) std::this_thread::yield();
  CHECK_THROWS_AS(link.receive(received, 1), TransportError);
  CHECK_THROWS_WITH(request.wait(), contains("nothing came"));
  CHECK_FALSE(was_disturbed);
}

}  // namespace
}  // namespace qcomm::test
