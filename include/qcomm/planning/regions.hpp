#pragma once

// Not part of qcomm.hpp.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/planning/detail/region_search.hpp>
#include <span>

namespace qcomm {

/// What `choose_region_bounds` is to plan for.
struct RegionOptions {
  Shape shape;                       ///< Of the field.
  Shape block;                       ///< The extents of a region, as in `RegionBounds`.
  double budget = 0;                 ///< The most that the measure may return.
  Effort effort = Effort::smallest;  ///< As in `ErrorBounded`.
  std::optional<double> fill{};      ///< As in `ErrorBounded`.
};

/// What `choose_region_bounds` returns. Give `compressor` and `regions` to `compress_regions`.
struct RegionChoice {
  ErrorBounded compressor;  ///< Its own bound is no tighter than any region's.
  RegionBounds regions;     ///< The bound of each region.
  double error = 0;         ///< The measure of what that stream restores.
  double ratio = 0;         ///< The field's bytes over the stream's.
  double single_bound =
      0;  ///< The loosest bound for the whole field that was found within the budget.
  double single_ratio = 0;  ///< The ratio of `compress` with that bound.
};

/// Chooses a bound for each region of a field, so that the stream is small and an analysis still
/// holds. `measure(restored)` takes a `std::span` of const values in row-major order, and returns
/// by how much they change the analysis. The choice keeps that within the budget, for this field.
///
/// It involves no other rank, and calls `measure` some ten times for each region. `field` is a
/// vector, span or row-major View of float or double, in host memory. It throws `InvalidArgument`
/// if the options do not fit the field, if the field is constant, or if no bound meets the budget.
template <class Values, class Measure>
[[nodiscard]] RegionChoice choose_region_bounds(Values&& field, const RegionOptions& options,
                                                const Measure& measure) {
  using X = std::remove_reference_t<Values>;
  static_assert(detail::InputBuffer<X> && detail::OnHost<X>,
                "Regions are planned for float or double in host memory.");
  using T = detail::ValueOf<X>;
  const auto buffer = detail::BufferTraits<X>::open(field);
  detail::check_buffer(buffer, options.shape);
  if (!buffer.arrangement.is_row_major() || detail::is_on_device(field))
    throw InvalidArgument(
        "choose_region_bounds takes a row-major field in host memory; deep_copy it into one");
  const Shape shape = detail::shape_for(buffer.as_const(), options.shape);
  const auto error_of = [&](std::span<const T> restored) -> double { return measure(restored); };
  detail::RegionSearch<T> search{buffer.values,
                                 shape,
                                 options.block,
                                 options.budget,
                                 {.effort = options.effort, .fill = options.fill},
                                 error_of};
  const detail::RegionTrial single = search.best_single();
  const detail::RegionTrial best = search.best_by_region(single);
  return {best.compressor, best.regions, best.error, best.ratio, single.regions.bounds.front(),
          single.ratio};
}

}  // namespace qcomm
