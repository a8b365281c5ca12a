#include "clicks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace dlrm {
namespace {

/// Draws one table's ids, and adds the effect of each to its sample's log-odds.
void draw_table(std::size_t table, std::vector<Sample>& samples, std::vector<float>& log_odds) {
  constexpr double zipf_exponent = 1.1;
  std::mt19937_64 random{table};
  // Sizes are spread evenly on a logarithmic scale, and mixed so that no rank gets the large ones.
  const double place = static_cast<double>(table * 7 % table_count) / (table_count - 1);
  const auto rows = static_cast<std::size_t>(std::exp2(2 + 13 * place));

  std::vector<double> popularity(rows);
  std::vector<float> effects(rows);
  std::normal_distribution<float> effect{0, 0.4F};
  for (std::size_t row = 0; row < rows; ++row) {
    popularity[row] = std::pow(static_cast<double>(row + 1), -zipf_exponent);
    effects[row] = effect(random);
  }
  // An id must say nothing of how popular its row is.
  std::vector<std::int32_t> ids(rows);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, random);

  std::discrete_distribution<std::size_t> zipf(popularity.begin(), popularity.end());
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const std::size_t row = zipf(random);
    samples[i].ids[table] = ids[row];
    log_odds[i] += effects[row];
  }
}

}  // namespace

Clicks generate_clicks(std::size_t count) {
  Clicks clicks{.name = "generated Zipf-distributed clicks, NOT Criteo's",
                .samples = std::vector<Sample>(count)};
  std::vector<float> log_odds(count, -1.5F);
  for (std::size_t table = 0; table < table_count; ++table) {
    draw_table(table, clicks.samples, log_odds);
  }

  std::mt19937_64 random{table_count};
  std::exponential_distribution<float> number;
  std::uniform_real_distribution<float> chance;
  for (std::size_t i = 0; i < count; ++i) {
    Sample& sample = clicks.samples[i];
    for (float& value : sample.numbers) value = number(random);
    log_odds[i] += (sample.numbers[0] - sample.numbers[1]) / 2;
    sample.clicked = chance(random) < 1 / (1 + std::exp(-log_odds[i]));
  }
  return clicks;
}

}  // namespace dlrm
