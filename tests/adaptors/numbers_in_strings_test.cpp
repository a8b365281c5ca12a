#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <qcomm/any_compressor.hpp>
#include <qcomm/detail/util/read_number.hpp>
#include <random>
#include <string>
#include <vector>

#include "collectives/float_environment.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using detail::read_number;

std::string described(const char* stack) { return qcomm::AnyCompressor{stack}.describe(); }

TEST_CASE("A comma within a number is refused with the reason") {
  for (const char* stack :
       {"sparseqsgd(1,024)", "sparseqsgd(1,000)", "sparseqsgd(levels=1,024)", "topk(0,01)",
        "topk(0,01)+fp16", "bounded(0,001)", "hadamard(4,096)+block", "block(08)", "topk(00.5)",
        "bounded(1,fill=-01)"}) {
    CHECK_THROWS_WITH(described(stack), contains("leading zero") && contains("comma"));
  }
  for (const char* stack : {"topk(0,5)", "sparseqsgd(levels=16,384)"}) {
    CHECK_THROWS_WITH(described(stack), contains("A comma separates settings"));
  }
  for (const char* stack : {"sparseqsgd(1.024)", "sparseqsgd(1_024)", "sparseqsgd(1'024)"}) {
    CHECK_THROWS_WITH(described(stack), contains("use a whole number"));
  }
  CHECK(described("sparseqsgd(16,0)") == SparseQsgd{.levels = 16, .seed = 0}.describe());
  CHECK(described("topk(1e-02)") == described("topk(0.01)"));
}

TEST_CASE("A real number is read whole, or not at all") {
  CHECK(read_number<double>("-1.25e3") == -1250);
  CHECK(read_number<double>(".5") == 0.5);
  CHECK(read_number<double>("5.E+1") == 50);
  CHECK(read_number<double>("5e-324") == 0x1p-1074);
  CHECK(read_number<double>("-inf") == -HUGE_VAL);
  CHECK(std::isnan(read_number<double>("nan").value_or(0)));
  CHECK(std::signbit(read_number<double>("-0").value_or(0)));
  // By way of a double, this would be rounded twice, and to 1.
  CHECK(read_number<float>("1.00000005960464478") == 0x1.000002p0F);
  CHECK_FALSE(read_number<float>("1e39"));
  for (const char* word : {"", "-", ".", "+1", "--1", " 1", "1 ", "1,5", "1.2.3", "e5", "1e", "1e+",
                           "1e+-1", "1e1.5", "0x10", "1f", "1e309", "1e-400", "1e99999999999"}) {
    CAPTURE(word);
    CHECK_FALSE(read_number<double>(word));
  }
}

TEST_CASE("Every double's text reads back to its bits, in any floating-point mode") {
  std::mt19937_64 random{1};
  std::vector<FloatMode> modes = unusual_float_modes();
  modes.push_back({"standard", [] {}});
  for (const FloatMode& mode : modes) {
    std::string wrong;
    for (int i = 0; i < 2000; ++i) {
      const std::uint64_t bits = random() >> (i % 4 == 0 ? 12 : 0);  // A quarter are subnormal.
      if (std::isnan(std::bit_cast<double>(bits))) continue;
      const std::string word = detail::text(std::bit_cast<double>(bits));
      mode.enter();
      const std::vector<float> before = probe_float_mode();
      const std::optional<double> read = read_number<double>(word);
      const bool keeps_mode = probe_float_mode() == before;
      std::fesetenv(FE_DFL_ENV);
      if (!keeps_mode || !read || std::bit_cast<std::uint64_t>(*read) != bits) wrong = word;
    }
    CAPTURE(mode.name, wrong);
    CHECK(wrong.empty());
  }
}

}  // namespace
}  // namespace qcomm::test
