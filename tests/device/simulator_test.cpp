// The simulated device must catch what a GPU would punish, or its passing would prove nothing.

#include <sys/wait.h>
#include <unistd.h>
#include <qcomm/streams/compress.hpp>

#include <algorithm>
#include <csignal>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/testing/ranks.hpp>

#include "device/simulator/aware_transport.hpp"
#include "device/space.hpp"
#include "support/any_transport.hpp"
#include "support/catch.hpp"
#include "support/runs.hpp"

namespace qcomm::test {
namespace {

using simulator::Stream;

/// Whether `action` ends a child process with a segmentation fault.
template <class Action>
bool faults(const Action& action) {
  const pid_t child = fork();
  if (child == 0) {
    static_cast<void>(std::signal(SIGSEGV, [](int /*signal*/) { _exit(3); }));
    action();
    _exit(0);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 3;
}

/// What rank 0 saw during the second of two calls on two ranks.
struct Observed {
  std::vector<float> result;  ///< Empty unless both ranks have the same.
  std::vector<std::string> work;
  std::size_t fences = 0;
  std::size_t allocations = 0;
  std::size_t pending_elsewhere = 0;
  std::string description;
};

template <class Transport, class C>
Observed observe(const C& compressor, const Buffers<float>& inputs, std::size_t message_bytes,
                 std::optional<std::size_t> lost_fence = {}) {
  Observed seen;
  std::vector<float> peers_result;
  const auto body = [&](const ThreadTransport& thread) {
    const DeviceSpace instance = new_instance();
    const DeviceSpace other = new_instance();
    other.stream().enqueue("the program's other work", [] { return true; });
    Allreduce allreduce{compressor, ScatterReduce{}, AnyTransport{Transport{thread}}, instance};
    std::vector<float> values = inputs[static_cast<std::size_t>(thread.rank())];
    std::vector<float> zeros(values.size());
    const Mirror<float> warm_up{instance, zeros};
    allreduce.sum(warm_up.view());

    const Mirror<float> mirror{instance, values};
    Stream& stream = instance.stream();
    const auto queued = std::ssize(stream.history());
    const std::size_t fences = stream.fences();
    const std::size_t allocations = stream.arena().allocations();
    if (lost_fence && thread.rank() == 0) stream.lose_fence(fences + *lost_fence);
    allreduce.sum(mirror.view());
    mirror.fetch();
    if (thread.rank() != 0) return peers_result.swap(values);
    seen = {values,
            {stream.history().begin() + queued, stream.history().end()},
            stream.fences() - fences,
            stream.arena().allocations() - allocations,
            other.stream().pending(),
            allreduce.describe()};
  };
  testing::run_ranks(2, body, {.message_bytes = message_bytes});
  if (!same_bits(seen.result, peers_result)) seen.result.clear();
  return seen;
}

std::vector<float> on_host(const AnyCompressor& compressor, const Buffers<float>& inputs) {
  const Step<float> warm_up{Operation::sum, constant(2, inputs[0].size(), 0.0F)};
  return run_steps<float>({.stack = {compressor}}, {warm_up, {Operation::sum, inputs}}).back();
}

TEST_CASE("The host faults on device memory, and a kernel does not") {
  std::vector<float> values(300, 1);
  const DeviceSpace device;
  const Mirror<float> mirror{device, values};
  device.stream().fence();
  const volatile float* const element = mirror.values().data();
  CHECK(faults([&] { static_cast<void>(*element); }));
  CHECK_FALSE(faults([&] {
    device.stream().enqueue("read", [&] { return *element == 1; });
    device.stream().fence();
  }));
}

TEST_CASE("A codec that reads a device buffer on the host faults") {
  std::vector<float> values(300, 1);
  std::vector<std::byte> bytes(900);
  const DeviceSpace device;
  const Mirror<float> mirror{device, values};
  const auto codec = Truncated{}.codec<float>({});
  const auto encode = [&](std::span<const float> from) {
    static_cast<void>(codec.encode(device, {}, from, bytes));
    const volatile std::byte last = bytes.back();
    static_cast<void>(last);
  };
  CHECK(faults([&] { encode(mirror.values()); }));
  CHECK_FALSE(faults([&] { encode(values); }));
  device.stream().fence();
}

TEMPLATE_TEST_CASE("Removing any fence that guards data changes the result", "", ThreadTransport,
                   simulator::AwareTransport) {
  const auto inputs = gaussian<float>(2, 1000);
  const std::vector<float> right = on_host(GlobalQsgd{}, inputs);
  const Observed whole = observe<TestType>(GlobalQsgd{}, inputs, 0);
  REQUIRE(same_bits(whole.result, right));
  // After the norm, before the scatter, before the gather, and at the end.
  REQUIRE(whole.fences == 4);
  for (std::size_t lost = 1; lost < whole.fences; ++lost) {
    CAPTURE(lost);
    CHECK_FALSE(same_bits(observe<TestType>(GlobalQsgd{}, inputs, 0, lost).result, right));
  }
}

TEST_CASE("A warm call allocates nothing and waits for no other instance") {
  const auto inputs = gaussian<float>(2, 5000);
  const Observed seen = observe<ThreadTransport>(GlobalQsgd{.norm = Norm::l2}, inputs, 256);
  CHECK(same_bits(seen.result, on_host(GlobalQsgd{.norm = Norm::l2}, inputs)));
  CHECK(seen.allocations == 0);
  CHECK(seen.pending_elsewhere == 1);
}

TEST_CASE("A megabyte takes three labelled launches, and copies only where it is staged") {
  const auto inputs = gaussian<float>(2, std::size_t{1} << 18);
  const Observed direct = observe<simulator::AwareTransport>(BlockQuantizer{}, inputs, 0);
  CHECK(direct.work == std::vector<std::string>{"qcomm::merge", "qcomm::merge", "qcomm::decode"});
  CHECK_THAT(direct.description, contains("direct from device memory | simulated device"));

  const Observed staged = observe<ThreadTransport>(BlockQuantizer{}, inputs, 0);
  CHECK(std::ranges::count(staged.work, "copy to host") == 2);
  CHECK(std::ranges::count(staged.work, "copy to device") == 2);
  CHECK_THAT(staged.description, contains("staged through pinned host memory"));
  CHECK(same_bits(staged.result, direct.result));
}

TEST_CASE("A buffer on another device is refused on all ranks, and the collective goes on") {
  std::vector<std::string> errors(2);
  Buffers<float> values = constant(2, 300, 1.0F);
  testing::run_ranks(2, [&](const ThreadTransport& thread) {
    const auto rank = static_cast<std::size_t>(thread.rank());
    Allreduce allreduce{Uncompressed{}, Ring{}, AnyTransport{thread}, DeviceSpace{}};
    const Mirror<float> mirror{DeviceSpace{}, values[rank]};
    simulator::Arena other;
    try {
      allreduce.sum(rank == 0 ? mirror.view()
                              : DeviceView<float>{static_cast<float*>(other.allocate(1200)), 300});
    } catch (const InvalidArgument& error) {
      errors[rank] = error.what();
    }
    allreduce.sum(mirror.view());
    mirror.fetch();
  });
  CHECK_THAT(errors[0],
             contains("rank 1") && contains("is on device 1, but the instance is on device 0"));
  CHECK(errors[1] == errors[0]);
  CHECK(values == constant(2, 300, 2.0F));

  using Place = detail::MemoryPlace;
  CHECK_THROWS_WITH(Place{}.require_device(0, false), contains("in host memory"));
  CHECK_NOTHROW(Place{}.require_device(0, true));
  CHECK_NOTHROW(Place{Place::Kind::shared}.require_device(1, false));
}

TEST_CASE("A span that may be in either memory is worked on where it lies") {
  using simulator::EitherSpan;
  const auto inputs = gaussian<float>(2, 3000);
  Buffers<float> values = inputs;
  std::vector<std::string> descriptions(2);
  testing::run_ranks(2, [&](const ThreadTransport& thread) {
    const auto rank = static_cast<std::size_t>(thread.rank());
    Allreduce allreduce{BlockQuantizer{}, ScatterReduce{}, AnyTransport{thread}};
    const Mirror<float> mirror{DeviceSpace{}, values[rank]};
    if (rank == 0) mirror.fetch();
    EitherSpan<float> span{rank == 0 ? values[rank] : mirror.values()};
    allreduce.sum(span);
    if (rank == 1) mirror.fetch();
    descriptions[rank] = allreduce.describe();
  });
  CHECK_THAT(descriptions[0], !contains("simulated device"));
  CHECK_THAT(descriptions[1], contains("simulated device"));
  CHECK(same_bits(values[0], run_step({.stack = {BlockQuantizer{}}}, Operation::sum, inputs)));
  CHECK(same_bits(values[1], values[0]));

  const std::vector<std::byte> stream = compress(BlockQuantizer{}, values[0]);
  std::vector<std::byte> written(stream.size());
  const Mirror<float> from{DeviceSpace{}, values[0]};
  const Mirror<std::byte> to{DeviceSpace{}, written};
  EitherSpan<std::byte> bytes{to.values()};
  CHECK(compress_into(BlockQuantizer{}, EitherSpan<float>{from.values()}, bytes) == stream.size());
  CHECK(inspect(bytes).count == 3000);
  CHECK_THROWS_WITH(decompress(BlockQuantizer{}, bytes, values[0]),
                    contains("needs its values there too"));
  to.fetch();
  CHECK(written == stream);
}

TEST_CASE("A warp whose lanes part before a warp operation is caught") {
  const std::vector<int> lanes = simulator::shuffled(detail::subwarp_size);
  simulator::WarpReplay replay;
  using Lane = simulator::WarpReplay::Lane;
  const auto diverge = [](const Lane& lane) {
    if (lane.lane() != 5) static_cast<void>(lane.max(1));
  };
  CHECK_THROWS_WITH(replay.run(lanes, diverge), contains("only some lanes"));

  std::vector<int> written;
  replay.run(lanes, [&](const Lane& lane) {
    const int total = lane.sum(lane.max(lane.lane()));
    if (lane.may_write()) written.push_back(total);
  });
  CHECK(written == std::vector<int>(8, 8 * 7));
}

}  // namespace
}  // namespace qcomm::test
