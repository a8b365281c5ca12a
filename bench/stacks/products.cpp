#include <cblas.h>

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <qcomm/detail/codecs/low_rank/products.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "dense_layer.hpp"
#include "stacks/parts.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using Space = Kokkos::DefaultHostExecutionSpace;

constexpr std::size_t side = 4096;
constexpr std::size_t width = 4;

/// Each thin matrix lies either vector after vector, as qcomm's do, or row after row.
struct Layout {
  const char* name;
  bool factor_by_rows;
  bool product_by_rows;
};

constexpr std::array<Layout, 4> layouts{{{"sgemm, vectors to vectors", false, false},
                                         {"sgemm, vectors to rows", false, true},
                                         {"sgemm, rows to vectors", true, false},
                                         {"sgemm, rows to rows", true, true}}};

std::vector<float> by_rows(const std::vector<float>& vectors) {
  std::vector<float> rows(vectors.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = vectors[i % width * side + i / width];
  return rows;
}

void sgemm(Layout layout, demo::Operand matrix, const float* factor, float* product) {
  if (layout.product_by_rows) {
    demo::multiply(matrix, {factor, !layout.factor_by_rows}, {side, side, width}, product);
  } else {
    demo::multiply({factor, layout.factor_by_rows}, {matrix.values, !matrix.is_transposed},
                   {width, side, side}, product);
  }
}

double checked_difference(const std::vector<float>& ours, const std::vector<float>& theirs) {
  const double difference =
      relative_squared_error(ours, std::vector<double>(theirs.begin(), theirs.end()));
  if (!(difference < 1e-10)) throw std::runtime_error("qcomm's product is not sgemm's");
  return difference;
}

void compare(std::vector<float>& matrix, bool transposed, const StackSettings& settings) {
  const Space space;
  qcomm::detail::Launcher<Space> launcher{space};
  const qcomm::detail::ThinProducts<float, Space> products{
      launcher, {matrix.data(), side, side}, width};
  const std::vector<float> vectors = gaussian(1, side * width);
  const std::vector<float> rows = by_rows(vectors);
  std::vector<float> ours(side * width);
  std::vector<float> theirs(side * width);

  std::vector<double> own_samples;
  std::array<std::vector<double>, layouts.size()> samples;
  std::array<double, layouts.size()> differences{};
  for (int round = 0; round < 21; ++round) {
    own_samples.push_back(seconds_of([&] {
      transposed ? products.transpose_times(vectors.data(), ours.data())
                 : products.times(vectors.data(), ours.data());
      space.fence();
      launcher.reset();
    }));
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      const Layout layout = layouts[i];
      const float* const factor = (layout.factor_by_rows ? rows : vectors).data();
      samples[i].push_back(
          seconds_of([&] { sgemm(layout, {matrix.data(), transposed}, factor, theirs.data()); }));
      differences[i] = checked_difference(layout.product_by_rows ? by_rows(ours) : ours, theirs);
    }
  }

  const std::string name = transposed ? "transpose_times" : "times";
  Report report("4096 x 4096 " + name + " 4096 x 4, one thread; OpenBLAS's core is " +
                    openblas_get_corename(),
                "stacks/products/" + name,
                {{"seconds", "time", Unit::seconds},
                 {"speedup", "speed-up", Unit::factor},
                 {"difference", "difference", Unit::error}},
                settings.figures_file);
  std::array<double, layouts.size()> seconds{};
  std::ranges::transform(samples, seconds.begin(), median);
  const double best = std::ranges::min(seconds);
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    report.add(layouts[i].name, {seconds[i], best / seconds[i], differences[i]});
  }
  const double own = median(own_samples);
  report.add("qcomm", {own, best / own, std::nullopt});
  add_figure(settings.figures_file, "products_" + name + "_speedup", best / own);
}

}  // namespace

void run_products(const StackSettings& settings) {
  const Kokkos::ScopeGuard kokkos;
  if (Space().concurrency() != 1) throw std::invalid_argument("set OMP_NUM_THREADS=1");
  std::vector<float> matrix = gaussian(0, side * side);
  for (const bool transposed : {false, true}) compare(matrix, transposed, settings);
}

}  // namespace bench
