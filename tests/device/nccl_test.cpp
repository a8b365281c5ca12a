// NcclTransport against the double of NCCL. The conformance tests run every stack over it too.

#include <sys/wait.h>
#include <unistd.h>
#include <qcomm/compressors/frequency_aware.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <latch>
#include <optional>
#include <qcomm/collectives/allreduce.hpp>
#include <thread>

#include "device/nccl_double/ranks.hpp"
#include "support/catch.hpp"
#include "support/runs.hpp"

namespace qcomm::test {
namespace {

using namespace std::chrono_literals;

/// The message of the `Kind` that `action` throws.
template <class Kind, class Action>
std::string thrown(const Action& action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "nothing was thrown";
}

struct Trace {
  std::vector<float> result;
  std::vector<std::string> work;
  std::size_t fences = 0;
  std::vector<std::string> transfers;
};

template <class C>
Trace trace(const C& compressor, const Buffers<float>& inputs, const NcclOptions& options,
            std::optional<std::size_t> lost_join = {}) {
  Trace seen;
  nccl_double::run_ranks(static_cast<int>(inputs.size()), options, [&](const DeviceNccl& nccl) {
    const DeviceSpace instance = new_instance();
    if (lost_join) instance.stream().lose_wait(*lost_join);
    Allreduce allreduce{compressor, Ring{}, nccl, instance};
    std::vector<float> values = inputs[static_cast<std::size_t>(nccl.rank())];
    const Mirror<float> mirror{instance, values};
    allreduce.sum(mirror.view());
    mirror.fetch();
    if (nccl.rank() == 0)
      seen = {values, instance.stream().history(), instance.stream().fences(),
              nccl_double::launched_by_this_thread()};
  });
  return seen;
}

TEST_CASE("A fixed-rate call visits the host only for the agreement") {
  const Trace seen = trace(BlockQuantizer{}, gaussian<float>(3, 9000), {.message_bytes = 256});
  CHECK(std::ranges::count(seen.transfers, "nccl group") > 20);
  // One of each is the first call's probe of the device's arithmetic.
  CHECK(std::ranges::count(seen.work, "copy to host") == 2);
  CHECK(seen.fences == 1);
}

TEST_CASE("Transfers have a stream of their own, and kernels are queued while they run") {
  const Trace seen = trace(BlockQuantizer{}, gaussian<float>(3, 9000), {.message_bytes = 256});
  CHECK(std::ranges::count(seen.work, "nccl group") == 0);
  // The first wait is for the agreement. The two batches after it are encoded with no wait between.
  const auto agreed = std::ranges::find(seen.work, "wait");
  const auto joined = std::find(agreed + 1, seen.work.end(), "wait");
  CHECK(std::count(agreed, joined, "qcomm::merge") == 2);
  CHECK(std::ranges::count(seen.work, "wait") == std::ssize(seen.transfers));
}

TEST_CASE("A kernel that does not wait for its batch gives another result") {
  const auto inputs = gaussian<float>(3, 9000);
  const NcclOptions options{.message_bytes = 1024};
  const std::vector<float> right =
      run_step({{BlockQuantizer{}, Ring{}}, {3}}, Operation::sum, inputs);
  CHECK(same_bits(trace(BlockQuantizer{}, inputs, options).result, right));
  for (const std::size_t lost : {1U, 4U})
    CHECK_FALSE(same_bits(trace(BlockQuantizer{}, inputs, options, lost).result, right));
}

TEST_CASE("A transfer waits for earlier kernels, and one that did not would be seen") {
  const bool loses_wait = GENERATE(false, true);
  const DeviceSpace device = new_instance();
  detail::SideStream<DeviceSpace> side;
  side.start(device, [&](simulator::Stream* stream) {
    if (loses_wait) stream->lose_wait(1);
  });
  side.join(device);
  device.stream().fence();
  std::string order;
  device.stream().enqueue("kernel", [&] { return !(order += "kernel ").empty(); });
  side.start(device, [&](simulator::Stream* stream) {
    stream->enqueue("transfer", [&] { return !(order += "transfer ").empty(); });
  });
  side.join(device);
  device.stream().fence();
  CHECK(order == (loses_wait ? "transfer kernel " : "kernel transfer "));
  CHECK_THROWS_WITH(side.join(device), contains("no batch"));
}

TEST_CASE("A codec of variable rate waits for no kernel by itself") {
  const auto inputs = gaussian<float>(3, 200'000);
  // One fence is the first call's probe of the device's arithmetic, and one is for the range.
  CHECK(trace(ErrorBounded{.relative = 1e-3}, inputs, {.message_bytes = 1024}).fences == 2);
  CHECK(trace(FrequencyAware{}, inputs, {.message_bytes = 1024}).fences == 1);
}

/// Spoils the first message that it sends after the agreement and the sizes.
struct Spoiler : DeviceNccl {
  void start(const DeviceSpace& space, std::span<const Send> sends,
             std::span<const Receive> receives) {
    if (!sends.empty() && batches++ == 0) {
      detail::Backend<DeviceSpace>::clear(space, const_cast<std::byte*>(sends[0].bytes.data()) + 10,
                                          4);
    }
    DeviceNccl::start(space, sends, receives);
  }

  int batches = 0;
};

TEST_CASE("A rank whose kernel meets a damaged message throws before it sends the sum") {
  std::vector<std::string> errors(2);
  nccl_double::run_ranks(2, {.timeout = 2s}, [&](const DeviceNccl& nccl) {
    std::vector<float> values = gaussian<float>(1, 70'000)[0];
    const Mirror<float> mirror{DeviceSpace{}, values};
    Allreduce allreduce{ErrorBounded{.absolute = 0.01}, Ring{}, Spoiler{nccl, nccl.rank()}};
    errors[static_cast<std::size_t>(nccl.rank())] =
        thrown<Error>([&] { allreduce.sum(mirror.view()); });
  });
  CHECK_THAT(errors[0], contains("for rank 1"));
  CHECK_THAT(errors[1], contains("is damaged"));
}

TEST_CASE("Linear codes go through NCCL's allreduce, with the same bits") {
  const GlobalQsgd compressor{.bits = GENERATE(4, 8, 16)};
  const auto inputs = gaussian<float>(3, 3001);
  const Trace native = trace(compressor, inputs, {.message_bytes = 512});
  const Trace own = trace(compressor, inputs, {.native_sum = NativeSum::never});
  CHECK(std::ranges::count(native.transfers, "nccl allreduce") >= 3);
  CHECK(std::ranges::count(own.transfers, "nccl allreduce") == 0);
  CHECK(same_bits(native.result, own.result));
  CHECK(same_bits(native.result, run_step({{compressor, Ring{}}, {3}}, Operation::sum, inputs)));
}

TEST_CASE("Ranks that disagree all throw, and can go on") {
  std::vector<std::string> errors(2);
  Buffers<float> values = constant(2, 10, 1.0F);
  nccl_double::run_ranks(2, {}, [&](const DeviceNccl& nccl) {
    const auto rank = static_cast<std::size_t>(nccl.rank());
    AnyAllreduce allreduce = device_allreduce({}, nccl);
    errors[rank] =
        thrown<Mismatch>([&] { allreduce.sum(std::span{values[rank]}.first(7 + rank)); });
    allreduce.sum(values[rank]);
    allreduce.close();
  });
  CHECK_THAT(errors[0], contains("of 7 float") && contains("of 8 float"));
  CHECK(errors[1] == errors[0]);
  CHECK(values == constant(2, 10, 2.0F));
}

TEST_CASE("A silent peer or an asynchronous error ends the call, and the communicator") {
  const bool silent = GENERATE(true, false);
  std::string first;
  std::string second;
  std::latch joined{2};
  std::latch done{1};
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  testing::run_ranks(2, [&](const ThreadTransport& thread) {
    joined.arrive_and_wait();
    const DeviceNccl nccl{
        id, thread.rank(), 2, {.timeout = silent && thread.rank() == 0 ? 1s : 60s}};
    if (thread.rank() == 1) return done.wait();
    AnyAllreduce allreduce = device_allreduce({}, nccl);
    std::vector<float> values(100);
    if (!silent) nccl_double::fail_this_rank();
    first = silent ? thrown<Timeout>([&] { allreduce.sum(values); })
                   : thrown<TransportError>([&] { allreduce.sum(values); });
    second = thrown<TransportError>([&] { allreduce.sum(values); });
    done.count_down();
  });
  CHECK_THAT(first, contains(silent ? "for rank 1" : "remote error"));
  CHECK_THAT(second, contains("failed earlier"));
  CHECK(nccl_double::open_communicators() == 0);
  CHECK(nccl_double::take_violations().empty());
}

TEST_CASE("Joining ranks that never come times out") {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  CHECK_THROWS_AS(DeviceNccl(id, 0, 2, {.timeout = 10ms}), Timeout);
  CHECK_THROWS_WITH(DeviceNccl(id, 2, 2), contains("rank is 2 and size is 2"));
  CHECK_THROWS_WITH(DeviceNccl(id, 0, 1, {.timeout = 0s}), contains("timeout is 0"));
  CHECK_THROWS_WITH(DeviceNccl(nullptr), contains("is null"));
  CHECK(nccl_double::open_communicators() == 0);
}

TEST_CASE("The program's communicator, blocking or not, outlives a failure of qcomm's") {
  const int blocking = GENERATE(0, 1);
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  Buffers<float> values = constant(3, 10, 1.0F);
  std::atomic<int> destroyed = 0;
  std::latch reduced{3};
  testing::run_ranks(3, [&](const ThreadTransport& thread) {
    ncclComm_t own = nullptr;
    ncclConfig_t config{blocking};
    ncclResult_t state = ncclCommInitRankConfig(&own, 3, id, thread.rank(), &config);
    while (state == ncclInProgress) ncclCommGetAsyncError(own, &state);
    DeviceNccl nccl{own};
    device_allreduce({}, nccl).sum(values[static_cast<std::size_t>(nccl.rank())]);
    reduced.arrive_and_wait();
    nccl.abandon();
    if (ncclCommDestroy(own) == ncclSuccess) ++destroyed;
  });
  CHECK(values == constant(3, 10, 3.0F));
  CHECK(destroyed == 3);
  CHECK(nccl_double::open_communicators() == 0);
  CHECK(nccl_double::take_violations().empty());
}

/// Makes a communicator of one rank, as a program would, and polls it until it is ready.
ncclResult_t make_own(ncclComm_t& own, int blocking) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  ncclConfig_t config{blocking};
  ncclResult_t state = ncclCommInitRankConfig(&own, 1, id, 0, &config);
  while (state == ncclInProgress) ncclCommGetAsyncError(own, &state);
  return state;
}

TEST_CASE("The program can call NCCL after each of qcomm's non-blocking calls") {
  const auto call_nccl = [] {
    ncclComm_t own = nullptr;
    const ncclResult_t state = make_own(own, 1);
    ncclCommAbort(own);
    return state;
  };
  ncclComm_t parent = nullptr;
  REQUIRE(make_own(parent, 0) == ncclSuccess);
  CHECK(call_nccl() == ncclInvalidUsage);  // The mistake that qcomm must not make.
  CHECK(nccl_double::take_violations().size() == 1);

  const DeviceNccl split{parent};
  CHECK(call_nccl() == ncclSuccess);
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  DeviceNccl joined{id, 0, 1};
  CHECK(call_nccl() == ncclSuccess);
  const DeviceSpace device;
  std::vector<std::uint32_t> words(4);
  const Mirror<std::uint32_t> mirror{device, words};
  joined.post_sum(device, mirror.values());
  CHECK(call_nccl() == ncclSuccess);
  joined.fence(device);
  CHECK(ncclCommDestroy(parent) == ncclSuccess);
  CHECK(nccl_double::take_violations().empty());
}

TEST_CASE("A child of fork leaves its parent's communicator alone") {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  std::optional<DeviceNccl> nccl{std::in_place, id, 0, 1};
  const std::size_t open = nccl_double::open_communicators();
  const bool abandons = GENERATE(false, true);
  const pid_t child = fork();
  if (child == 0) {
    if (abandons) nccl->abandon();
    nccl.reset();
    std::_Exit(nccl_double::open_communicators() == open ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("A communicator on another device is refused") {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  ncclComm_t elsewhere = nullptr;
  std::thread{[&] { ncclCommInitRankConfig(&elsewhere, 1, id, 0, nullptr); }}.join();
  CHECK_THROWS_WITH(DeviceNccl{elsewhere}, contains("is on device 1"));
  CHECK(ncclCommDestroy(elsewhere) == ncclSuccess);
}

/// Posts the agreement, and then falls silent.
struct Deserter : DeviceNccl {
  void post(const DeviceSpace& space, std::span<const Send> sends,
            std::span<const Receive> receives) {
    if (posts++ > 0) throw TransportError{"deserted"};
    DeviceNccl::post(space, sends, receives);
  }

  int posts = 0;
};

TEST_CASE("After a timeout in the middle of a call, no kernel is left to write the buffer") {
  std::string error;
  std::size_t pending = 1;
  nccl_double::run_ranks(2, {.timeout = 1s, .message_bytes = 256}, [&](const DeviceNccl& nccl) {
    std::vector<float> values(3000);
    const Mirror<float> mirror{DeviceSpace{}, values};
    const auto reduce = [&](const auto& transport) {
      Allreduce{BlockQuantizer{}, Ring{}, transport}.sum(mirror.view());
    };
    if (nccl.rank() == 1) return static_cast<void>(thrown<Error>([&] { reduce(Deserter{nccl}); }));
    error = thrown<Timeout>([&] { reduce(nccl); });
    pending = DeviceSpace{}.stream().pending();
  });
  CHECK_THAT(error, contains("for rank 1"));
  CHECK(pending == 0);
}

TEST_CASE("The double enforces its rules") {
  // Each rank sends `size(rank)` bytes to the other, and receives 8.
  const auto swap = [](bool grouped, bool on_device, const auto& size) {
    nccl_double::run_ranks(2, {.timeout = 1s}, [&](DeviceNccl nccl) {
      const DeviceSpace device;
      std::vector<std::byte> host(32);
      const Mirror<std::byte> mirror{device, host};
      const std::span<std::byte> bytes = on_device ? mirror.values() : host;
      const Send send{1 - nccl.rank(), bytes.first(size(nccl.rank()))};
      const Receive receive{1 - nccl.rank(), bytes.last(8)};
      if (!grouped) nccl.post(device, {&send, 1}, {});
      nccl.post(device, {&send, grouped ? 1U : 0U}, {&receive, 1});
      nccl.fence(device);
    });
  };
  const auto equal = [](int /*rank*/) { return std::size_t{8}; };
  const auto broken = [](const std::string& rule) {
    return std::ranges::count(nccl_double::take_violations(), rule) > 0;
  };
  CHECK_NOTHROW(swap(true, true, equal));
  CHECK_THROWS_AS(swap(false, true, equal), Timeout);
  CHECK_THROWS_AS(swap(true, false, equal), TransportError);
  CHECK(broken("a buffer is not in the rank's device memory"));
  CHECK_THROWS_AS(swap(true, true, [](int rank) { return std::size_t{rank == 0 ? 9U : 7U}; }),
                  TransportError);
  CHECK(broken("a send and its receive differ in size"));
}

}  // namespace
}  // namespace qcomm::test
