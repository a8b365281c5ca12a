// Calls that are started, and the buffers that share their copy: lists, and 16-bit floats.

#include <array>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <qcomm/qcomm.hpp>
#include <string>
#include <thread>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/any_transport.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

/// Like MPI without threads, if told so: it then notes any use from a thread but its first.
struct Guarded : ThreadTransport {
  Guarded(const ThreadTransport& transport, bool free)
      : ThreadTransport{transport}, is_free{free} {}

  [[nodiscard]] bool allows_any_thread() const { return is_free; }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    check();
    ThreadTransport::post(sends, receives);
  }

  bool wait_while(const detail::Patience& may_wait) {
    check();
    return ThreadTransport::wait_while(may_wait);
  }

  void check() const {
    if (!is_free && std::this_thread::get_id() != home) throw std::logic_error{"another thread"};
  }

  bool is_free;
  std::thread::id home = std::this_thread::get_id();
};

template <class C = Uncompressed>
auto connect(const ThreadTransport& transport, bool free, C compressor = {}) {
  return Allreduce{compressor, Ring{}, Guarded{transport, free}};
}

constexpr ThreadOptions small_messages{.timeout = patience, .message_bytes = 1000};

TEST_CASE("A callback gets the result or the error, once, and before a flush returns") {
  const bool free = GENERATE(true, false);
  const bool borrow = GENERATE(true, false);
  const auto run = [&](const ThreadTransport& transport) {
    auto allreduce = connect(transport, free);
    std::vector<std::vector<float>> buffers(3, ramp(transport.rank(), 5000));
    buffers[1].resize(transport.rank() == 0 ? 7 : 8);
    std::array<std::string, 3> seen;
    const auto note = [&](std::size_t call) {
      return [&, call](const Outcome& outcome, const std::exception_ptr& error) noexcept {
        const bool is_right = buffers[call] == ramp_sum(2, 5000) && outcome.contributors == 2;
        seen[call] += error      ? thrown_by([&] { std::rethrow_exception(error); }).substr(0, 8)
                      : is_right ? "right"
                                 : "wrong";
      };
    };
    allreduce.start_sum(buffers[0], {.borrow = borrow}).then(note(0));
    allreduce.start_sum(buffers[1], {.borrow = borrow}).then(note(1));
    qcomm::Request over = allreduce.start_sum(buffers[2], {.borrow = borrow});
    allreduce.flush();
    over.then(note(2));
    return seen[0] + " " + seen[1] + " " + seen[2] + " " +
           thrown_by([&] { over.then(note(2)); }).substr(0, 7);
  };
  CHECK(by_rank(2, run) == std::vector<std::string>(2, "right Mismatch right Invalid"));
}

TEST_CASE("Several calls in flight give the bits of blocking ones, waited for in any order") {
  const bool free = GENERATE(true, false);
  const auto run = [&](bool starts) {
    return by_rank(
        3,
        [&](const ThreadTransport& transport) {
          auto first = connect(transport, free, ErrorFeedback{BlockQuantizer{.bits = 4}});
          Buffers<float> buffers;
          for (const std::size_t count : {5000U, 0U, 77U, 5000U, 300U})
            buffers.push_back(ramp(transport.rank(), count));
          std::vector<qcomm::Request> requests;
          for (std::size_t k = 0; k < 4; ++k) {
            if (starts) {
              requests.push_back(first.start_mean(buffers[k], {.slot = k % 3}));
            } else {
              first.mean(buffers[k], {.slot = k % 3});
            }
          }
          auto allreduce = std::move(first);
          static_cast<void>(allreduce.stats());
          static_cast<void>(allreduce.describe());
          if (starts) requests[1].wait();
          allreduce.sum(buffers[4], {.slot = 9});
          for (const std::size_t k : {3U, 0U, 2U}) {
            if (starts) buffers[4].push_back(static_cast<float>(requests[k].wait().contributors));
            if (!starts) buffers[4].push_back(3);
          }
          return buffers;
        },
        small_messages);
  };
  CHECK(run(true) == run(false));
}

TEST_CASE("A call goes on while the program does, and writes only in wait") {
  const bool free = GENERATE(true, false);
  const auto seen = by_rank(
      3,
      [&](const ThreadTransport& transport) {
        auto allreduce = connect(transport, free);
        std::vector<float> values = ramp(transport.rank(), 9000);
        qcomm::Request request = allreduce.start_sum(values);
        values.assign(values.size(), -1);
        while (allreduce.stats().calls == 0) {
          if (!free) allreduce.progress();
          std::this_thread::sleep_for(std::chrono::microseconds{100});
        }
        while (!request.test()) std::this_thread::yield();
        Buffers<float> states{values};
        request.wait();
        states.push_back(values);
        if (thrown_by([&] { request.wait(); }).find("waited for") == std::string::npos)
          states.clear();
        return states;
      },
      small_messages);
  for (const auto& states : seen)
    CHECK(states == Buffers<float>{std::vector<float>(9000, -1), ramp_sum(3, 9000)});
}

TEST_CASE("A dropped request leaves its freed buffer alone, and the other ranks get their result") {
  const bool free = GENERATE(true, false);
  const auto results = by_rank(
      3,
      [&](const ThreadTransport& transport) {
        auto allreduce = connect(transport, free);
        std::vector<float> values = ramp(transport.rank(), 9000);
        if (transport.rank() == 1) {
          auto doomed = std::make_unique<std::vector<float>>(values);
          static_cast<void>(allreduce.start_sum(*doomed));
          doomed.reset();
          static_cast<void>(allreduce.start_sum(values));
          allreduce.flush();
        } else {
          std::vector<float> first = values;
          allreduce.sum(first);
          allreduce.start_sum(values).wait();
          allreduce.flush();
          if (first != values) values.clear();
        }
        return values;
      },
      small_messages);
  CHECK(results == Buffers<float>{ramp_sum(3, 9000), ramp(1, 9000), ramp_sum(3, 9000)});
}

TEST_CASE("A collective with a call in flight ends without its peer, and the request says so") {
  const auto group = ThreadTransport::group(2);
  std::vector<float> values = ramp(0, 100);
  std::optional allreduce{connect(group[0], GENERATE(true, false))};
  qcomm::Request request = allreduce->start_sum(values);
  qcomm::Request second = allreduce->start_sum(values);
  CHECK_FALSE(request.test());
  allreduce.reset();
  CHECK_THAT(thrown_by([&] { request.wait(); }),
             contains("TransportError") && contains("destroyed"));
  CHECK_THAT(thrown_by([&] { second.wait(); }), contains("failed earlier"));
  CHECK(values == ramp(0, 100));
}

TEST_CASE("What a started call throws comes from wait, on every rank") {
  const bool free = GENERATE(true, false);
  const auto errors = by_rank(2, [&](const ThreadTransport& transport) {
    auto allreduce = connect(transport, free);
    std::vector<float> uneven(transport.rank() == 0 ? 10 : 12);
    std::vector<float> values = ramp(transport.rank(), 6);
    std::array requests{allreduce.start_sum(uneven),
                        allreduce.start_sum(values, {.shape = Shape{6 + transport.rank()}}),
                        allreduce.start_sum(values)};
    std::vector<std::string> thrown;
    thrown.reserve(requests.size());
    for (qcomm::Request& request : requests) thrown.push_back(thrown_by([&] { request.wait(); }));
    if (values != ramp_sum(2, 6)) thrown[2] = "a wrong sum";
    return thrown;
  });
  for (const auto& own : errors) {
    CHECK_THAT(own[0], contains("Mismatch") && contains("10 float") && contains("12 float"));
    CHECK_THAT(own[1], contains("InvalidArgument: rank 1") && contains("the shape 7"));
    CHECK(own[2].empty());
  }
  const auto group = ThreadTransport::group(2, {.timeout = std::chrono::milliseconds{20}});
  auto lonely = connect(group[0], free);
  std::vector<float> values(3);
  CHECK_THAT(thrown_by([&] { lonely.start_sum(values).wait(); }),
             contains("Timeout") && contains("rank 1"));
}

TEST_CASE("A started call works on a device, over a transport that can only block") {
  const auto results = by_rank(2, [&](const ThreadTransport& transport) {
    const DeviceSpace space = new_instance();
    Allreduce allreduce{Uncompressed{}, Ring{}, AnyTransport{transport}, space};
    Buffers<float> values{ramp(transport.rank(), 20000), ramp(transport.rank(), 5)};
    const Mirror<float> first{space, values[0]};
    const Mirror<float> second{space, values[1], 1};
    qcomm::Request request = allreduce.start_sum(std::array{first.view(), second.view()});
    allreduce.progress();
    request.wait();
    first.fetch();
    second.fetch();
    return values;
  });
  for (const auto& own : results) CHECK(own == Buffers<float>{ramp_sum(2, 20000), ramp_sum(2, 5)});
}

TEST_CASE("Many tensors go in one call, and ranks must cut them alike") {
  std::string error;
  const auto results = by_rank(3, [&](const ThreadTransport& transport) {
    auto allreduce = connect(transport, true);
    Buffers<double> tensors;
    for (std::size_t k = 0; k < 200; ++k)
      tensors.push_back(ramp<double>(transport.rank(), k * k % 17));
    allreduce.sum(tensors);
    std::vector<std::span<double>> shifted{tensors[1], tensors[2]};
    if (transport.rank() == 2) std::swap(shifted[0], shifted[1]);
    const std::string thrown = thrown_by([&] { allreduce.sum(shifted); });
    if (transport.rank() == 0) error = thrown;
    if (allreduce.stats().calls != 1) tensors.clear();
    return tensors;
  });
  for (std::size_t k = 0; k < 200; ++k)
    REQUIRE(results[1].at(k) == ramp_sum<double>(3, k * k % 17));
  CHECK_THAT(error, contains("Mismatch") && contains("parts of 1, 4") && contains("parts of 4, 1"));
}

TEST_CASE("A sum that overflows fp16 is a skipped step to error feedback") {
  const auto results = by_rank(2, [&](const ThreadTransport& transport) {
    auto allreduce = connect(transport, true, ErrorFeedback{BlockQuantizer{.bits = 4}});
    std::vector<Float16> large{{0x7a00}, {0x7000}};
    std::vector<Float16> zeros{{0}, {0}};
    allreduce.sum(large);
    allreduce.sum(zeros);
    return std::vector<int>{large[0].bits, zeros[0].bits, zeros[1].bits};
  });
  CHECK(results[0] == std::vector<int>{0x7c00, 0, 0});
}

TEST_CASE("16-bit buffers are added as float") {
  using Bits = std::vector<std::uint16_t>;
  std::string error;
  const auto results = by_rank(4, [&](const ThreadTransport& transport) {
    auto allreduce = connect(transport, true);
    const std::uint16_t big = transport.rank() == 0 ? 0x6800 : 0x3c00;  // 2048 + 1 + 1 + 1.
    std::vector<Float16> sums{{big}, {0x7753}, {0x7e00}};               // And 30000, NaN.
    std::vector<Float16> means{{0x7753}, {0x0001}};                     // 30000, 2^-24.
    std::vector<BFloat16> brains{{0x3f80}, {0xff80}};                   // 1, -Inf.
    allreduce.sum(sums);
    allreduce.start_mean(means).wait();
    allreduce.sum(brains);
    const std::string thrown =
        thrown_by([&] { transport.rank() == 0 ? allreduce.sum(means) : allreduce.sum(brains); });
    if (transport.rank() == 0) error = thrown;
    return Bits{sums[0].bits,  sums[1].bits,   sums[2].bits,  means[0].bits,
                means[1].bits, brains[0].bits, brains[1].bits};
  });
  for (const Bits& own : results)
    CHECK(own == Bits{0x6802, 0x7c00, 0x7e00, 0x7753, 0x0001, 0x4080, 0xff80});
  CHECK_THAT(error, contains("2 fp16 values") && contains("2 bf16 values"));
}

}  // namespace
}  // namespace qcomm::test
