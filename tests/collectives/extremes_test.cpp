// What a program can throw at a collective other than its values: any length, any float mode.

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/qcomm.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "collectives/fixtures.hpp"
#include "collectives/float_environment.hpp"
#include "support/any_allreduce.hpp"
#include "support/catch.hpp"
#include "transports/counting.hpp"

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;
using detail::Range;

constexpr std::size_t two_to(int power) { return std::size_t{1} << power; }

/// Addresses for a buffer, with no memory behind them.
class Phantom {
 public:
  explicit Phantom(std::size_t count)
      : count_{count},
        data_{mmap(nullptr, count * sizeof(float), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)} {
    REQUIRE(data_ != MAP_FAILED);
  }
  Phantom(const Phantom&) = delete;
  Phantom& operator=(const Phantom&) = delete;
  ~Phantom() { munmap(data_, count_ * sizeof(float)); }

  [[nodiscard]] std::span<float> values() const { return {static_cast<float*>(data_), count_}; }

 private:
  std::size_t count_;
  void* data_;
};

/// A compressor, and its own codec, that touches no value. It sends each piece's offset in place
/// of its values, and notes which pieces get a result that was meant for them.
struct Surveyor {
  static constexpr bool fixed_rate = true;

  const float* base;
  std::vector<Range>* results;

  [[nodiscard]] std::string describe() const { return "Surveyor"; }
  [[nodiscard]] std::size_t unit() const { return two_to(16); }
  [[nodiscard]] std::size_t max_bytes(std::size_t count) const { return 8 + count / 8192; }

  template <class T>
  [[nodiscard]] Surveyor codec(const Call& /*call*/) const {
    return *this;
  }

  [[nodiscard]] std::size_t encode(const Host& /*space*/, Piece piece,
                                   std::span<const float> values,
                                   std::span<std::byte> bytes) const {
    std::memcpy(bytes.data(), &piece.offset, 8);
    return max_bytes(values.size());
  }

  void decode(const Host& /*space*/, Piece piece, std::span<const std::byte> bytes,
              std::span<float> values) const {
    if (values.data() != base + piece.offset) return;
    if (std::memcmp(bytes.data(), &piece.offset, 8) != 0) return;
    results->push_back({piece.offset, values.size()});
  }

  [[nodiscard]] std::size_t merge(const Host& space, const Merge<float>& step) const {
    const std::size_t size = encode(space, {step.offset}, step.values, step.out);
    if (step.seal) decode(space, {step.offset}, step.out, step.values);
    return size;
  }
};

/// Where ranges end that, once sorted, follow one another from 0. It is 0 if they do not.
std::size_t covered(std::vector<Range> ranges) {
  std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.offset < b.offset; });
  std::size_t end = 0;
  for (const Range range : ranges) {
    if (range.offset != end) return 0;
    end += range.count;
  }
  return end;
}

/// The sizes of uncompressed floats.
struct SizesOnly final : detail::Payload {
  explicit SizesOnly(std::size_t count) : Payload{{count, sizeof(float), 128}} {}

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const override { return 4 * count; }
  void store(Range /*range*/, int /*owner*/, std::span<const std::byte> /*sealed*/) override {}

  std::size_t merge(Range /*range*/, const detail::Route& /*route*/, const detail::Inbox& /*inbox*/,
                    std::span<std::byte> out) override {
    return out.size();
  }
};

}  // namespace

TEST_CASE("Chunks cover any length once, in messages that fit the limit") {
  const std::size_t count = GENERATE(two_to(31) + 5, two_to(32), two_to(33) - 1, two_to(40) + 129);
  const std::size_t shards = GENERATE(1U, 3U, 1024U);
  CAPTURE(count, shards);
  const detail::Chunks chunks{SizesOnly{count}, shards, {.message_bytes = 1U << 28}};
  std::vector<Range> ranges;
  std::size_t longest = 0;
  for (std::size_t shard = 0; shard < shards; ++shard) {
    for (std::size_t chunk = 0; chunk < chunks.per_shard(); ++chunk) {
      const Range range = chunks.range(shard, chunk);
      if (range.count != 0) ranges.push_back(range);
      longest = std::max(longest, range.count);
    }
  }
  CHECK(covered(ranges) == count);
  CHECK(4 * longest <= chunks.stride());
  CHECK(chunks.stride() <= two_to(28));
}

TEST_CASE("A call of more than 2^31 or 2^32 values gives each of them one result") {
  const std::size_t count = GENERATE(two_to(31) + 5, two_to(32) + 5);
  const Phantom phantom{count};
  for (const AnyReducer& reducer : all_reducers()) {
    CAPTURE(count, reducer.describe());
    const auto results = by_rank(3, [&](const ThreadTransport& transport) {
      std::vector<Range> ranges;
      const std::span<float> all = phantom.values();
      Allreduce allreduce{Surveyor{all.data(), &ranges}, reducer, transport};
      const auto same_low_bits = all.first(transport.rank() == 0 ? count : 5);
      const std::string refusal = thrown_by([&] { allreduce.sum(same_low_bits); });
      allreduce.sum(all);
      return std::pair{refusal, covered(ranges)};
    });
    for (const auto& [refusal, end] : results) {
      CHECK_THAT(refusal, contains("Mismatch") && contains(std::to_string(count)));
      CHECK(end == count);
    }
  }
}

TEST_CASE("A buffer of many times the transport's message limit is right to the last value") {
  constexpr std::size_t count = two_to(17) + 5;
  constexpr ThreadOptions limited{.timeout = patience, .message_bytes = 1024};
  for (const AnyReducer& reducer : all_reducers()) {
    const auto body = [&](const ThreadTransport& threads) {
      Traffic traffic;
      AnyAllreduce allreduce{Stack{.reducer = reducer},
                             CountingTransport<ThreadTransport>{threads, &traffic}};
      const std::vector<float> sum = sum_ramp(allreduce, threads.rank(), count);
      return std::pair{sum, traffic.largest_message};
    };
    for (const auto& [sum, largest_message] : by_rank(3, body, limited)) {
      CHECK(same_bits(sum, ramp_sum(3, count)));
      CHECK(largest_message == 1024);
    }
  }
}

TEST_CASE("A codec works at offsets beyond 2^32, with draws of their own") {
  const auto codec = BlockQuantizer{}.codec<float>({});
  const std::vector<float> input = gaussian<float>(1, 300)[0];
  std::vector<std::vector<std::byte>> earlier;
  for (const std::size_t offset :
       {std::size_t{0}, two_to(31), two_to(32), two_to(39), two_to(50)}) {
    CAPTURE(offset);
    std::vector<std::byte> bytes(codec.max_bytes(input.size()));
    std::vector<float> output(input.size());
    codec.encode(Host{}, {offset}, input, bytes);
    codec.decode(Host{}, {offset}, bytes, output);
    float worst = 0;
    for (std::size_t i = 0; i < input.size(); ++i) {
      worst = std::max(worst, std::abs(output[i] - input[i]));
    }
    CHECK(worst <= 6.0F / 255);  // Half of one of the 255 steps from -6 to 6.
    CHECK(std::count(earlier.begin(), earlier.end(), bytes) == 0);
    earlier.push_back(bytes);
  }
  CHECK(codec.max_bytes(two_to(40)) == two_to(40) + two_to(40) / 128 * sizeof(float));
}

TEST_CASE("Scratch memory stops growing with the length") {
  for (const Stack& stack : with_all_reducers({Uncompressed{}, BlockQuantizer{}, Truncated{}})) {
    CAPTURE(stack.describe());
    const auto body = [&](const ThreadTransport& transport) {
      AnyAllreduce allreduce{stack, transport};
      std::vector<float> values(two_to(20), 1);
      allreduce.mean(std::span{values}.first(two_to(17)));
      const std::size_t shorter = allreduce.stats().scratch_bytes;
      allreduce.mean(values);
      return std::pair{shorter, allreduce.stats().scratch_bytes};
    };
    for (const auto& [shorter, longer] :
         by_rank(3, body, {.timeout = patience, .message_bytes = 4096})) {
      CHECK(shorter > 0);
      CHECK(longer == shorter);
    }
  }
}

TEST_CASE("Scratch memory stays under 16 MiB, even if the transport asks for huge messages") {
  for (const AnyReducer& reducer : all_reducers()) {
    const auto body = [&](const ThreadTransport& transport) {
      AnyAllreduce allreduce{Stack{.reducer = reducer}, transport};
      std::vector<float> values(two_to(23));
      allreduce.sum(values);
      return allreduce.stats().scratch_bytes;
    };
    for (const std::size_t bytes :
         by_rank(2, body, {.timeout = patience, .message_bytes = two_to(32)})) {
      CHECK(bytes < two_to(24));
    }
  }
}

TEST_CASE("The program's rounding mode and flush-to-zero change no bit, and are restored") {
  constexpr int ranks = 3;
  const double deviation = GENERATE(1.0, 1e-39);
  const Buffers<float> inputs = gaussian<float>(ranks, 1000, deviation);
  struct Seen {
    std::vector<float> mean;
    std::vector<float> mode_before;
    std::vector<float> mode_after;
  };
  for (const AnyCompressor& compressor : typical_compressors()) {
    const Stack stack{compressor, Ring{}};
    const auto run = [&](void (*enter_mode)()) {
      return by_rank(ranks, [&](const ThreadTransport& transport) {
        enter_mode();
        Seen seen{inputs[static_cast<std::size_t>(transport.rank())], probe_float_mode(), {}};
        AnyAllreduce allreduce{stack, transport};
        allreduce.mean(seen.mean);
        thrown_by([&] { allreduce.sum(seen.mean, {.shape = Shape{1, 1}}); });
        seen.mode_after = probe_float_mode();
        return seen;
      });
    };
    const Seen standard = run([] {})[0];
    for (const FloatMode& mode : unusual_float_modes()) {
      CAPTURE(stack.describe(), mode.name, deviation);
      for (const Seen& seen : run(mode.enter)) {
        REQUIRE_FALSE(same_bits(seen.mode_before, standard.mode_before));
        CHECK(same_bits(seen.mean, standard.mean));
        CHECK(same_bits(seen.mode_after, seen.mode_before));
      }
    }
  }
}

}  // namespace qcomm::test
