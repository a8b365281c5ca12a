#include <cmath>
#include <qcomm/planning/predict.hpp>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

constexpr Workload large{.count = std::size_t{1} << 26};
const Hardware ethernet{.ranks = 8, .latency = 2e-5, .bandwidth = 125e6, .codec_bandwidth = 1e10};

bool is_near(double value, double expected) { return std::abs(value / expected - 1) < 0.02; }

TEST_CASE("On a slow link the bytes set the time, and on a fast one the codec") {
  CHECK(is_near(predict(ethernet, "none", large).seconds, 1.75 * 0x1p28 / 125e6));
  CHECK(is_near(predict(ethernet, "fp16/ring", large).speedup, 2));
  CHECK(is_near(predict(ethernet, "block(4)/tree", large).speedup, 32 / 4.25));
  CHECK(is_near(predict(ethernet, "block(4)", {large.count, 8}).speedup, 64 / 4.5));
  CHECK(is_near(predict(ethernet, "bounded(0.1)", {.count = large.count, .ratio = 5}).speedup, 5));
  Hardware fast = ethernet;
  fast.bandwidth = 1e13;
  CHECK(is_near(predict(fast, "block(4)", large).seconds, 23.0 / 8 * 0x1p28 / 1e10));
  CHECK(predict(fast, "block(4)", large).speedup < 0.01);
}

TEST_CASE("At the break-even bandwidth, compression gains nothing") {
  Hardware hardware = ethernet;
  const Prediction prediction = predict(hardware, "block(8)", large);
  CHECK_THAT(prediction.describe(),
             contains("a prediction for hardware given as numbers") && contains("pays below 4"));
  hardware.bandwidth = prediction.break_even_bandwidth;
  CHECK(is_near(predict(hardware, "block(8)", large).speedup, 1));
  CHECK(predict(hardware, "none", large).break_even_bandwidth == 0);
}

TEST_CASE("On 1,024 ranks a small call wants a tree") {
  Hardware many = ethernet;
  many.ranks = 1024;
  const double tree = predict(many, "none/tree", {64}).seconds;
  CHECK(predict(many, "none/ring", {64}).seconds > 50 * tree);
  CHECK(predict(many, "none/scatter", {64}).seconds > 5 * tree);
  CHECK_THAT(thrown_by([&] { predict(many, "qsgd(8)", large); }), contains("1024 ranks"));
}

TEST_CASE("On a long link, a call takes its bytes' time and as few latencies as it can") {
  const Hardware far{
      .latency = 0.01, .bandwidth = 125e6, .codec_bandwidth = 1e12, .has_small_calls = true};
  CHECK(is_near(predict(far, "block(8)", {2}).seconds, 0.01));
  CHECK(is_near(predict(far, "block(8)", {1 << 14}).seconds, 0.02));
  CHECK(is_near(predict(far, "hadamard+block(8)", {2}).seconds, 0.03));
  CHECK(is_near(predict(far, "none", {1 << 21}).seconds, 0.02 + 0x1p23 / 125e6));
}

TEST_CASE("A prediction says what it lacks") {
  CHECK_THAT(thrown_by([] { predict({}, "none", large); }), contains("bandwidth is 0"));
  CHECK_THAT(thrown_by([] { predict({.latency = NAN, .bandwidth = 1}, "none", large); }),
             contains("latency"));
  CHECK_THAT(thrown_by([] { predict({.bandwidth = 1}, "fp16", large); }),
             contains("codec_bandwidth"));
  CHECK_THAT(thrown_by([] { predict(ethernet, "topk", large); }), contains("Workload::ratio"));
  CHECK_THAT(thrown_by([] { predict(ethernet, "zip", large); }), contains("unknown"));
}

}  // namespace
}  // namespace qcomm::test
