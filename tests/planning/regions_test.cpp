#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/planning/regions.hpp>
#include <vector>

#include "streams/fields.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("Regions get tight bounds only where the analysis looks") {
  const Shape shape{100, 130};
  const auto field = make_field<float>(Field::noisy, shape);
  // It weighs the first 20 rows a hundred times as much as the others.
  const auto measure = [&](std::span<const float> restored) {
    double worst = 0;
    for (std::size_t i = 0; i < field.size(); ++i)
      worst = std::max(worst,
                       std::abs(double{restored[i]} - double{field[i]}) * (i / 130 < 20 ? 100 : 1));
    return worst;
  };
  const RegionChoice choice =
      choose_region_bounds(field, {.shape = shape, .block = {30, 70}, .budget = 1}, measure);
  REQUIRE(choice.regions.bounds.size() == 8);
  CHECK(choice.regions.bounds[7] > 20 * choice.regions.bounds[0]);
  CHECK(choice.single_bound > 0.009);
  CHECK(choice.ratio > 1.5 * choice.single_ratio);

  const auto stream = compress_regions(choice.compressor, field, choice.regions, shape);
  std::vector<float> restored(field.size());
  decompress(choice.compressor, stream, restored);
  CHECK(measure(restored) == choice.error);
  CHECK(choice.error <= 1);
  CHECK_THAT(choice.ratio, WithinRel(4.0 * 13'000 / static_cast<double>(stream.size()), 1e-9));
}

TEST_CASE("A plan for regions that cannot be made is refused") {
  const std::vector<double> field{1, 2, 4, 8};
  const auto always = [](double error) {
    return [error](std::span<const double>) { return error; };
  };
  const RegionOptions options{.shape = {}, .block = Shape{2}, .budget = 1};
  CHECK_THROWS_WITH(choose_region_bounds(field, options, always(2)), contains("above the budget"));
  CHECK_THROWS_WITH(choose_region_bounds(field, options, always(std::nan(""))),
                    contains("above the budget"));
  CHECK_THROWS_WITH(choose_region_bounds(std::vector<double>(4), options, always(0)),
                    contains("nothing to plan"));
  CHECK_THROWS_WITH(choose_region_bounds(field, {.shape = {2, 2}, .block = Shape{2}}, always(0)),
                    contains("cannot cut"));
}

}  // namespace
}  // namespace qcomm::test
