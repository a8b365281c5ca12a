#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/streams/compress.hpp>
#include <queue>
#include <span>
#include <vector>

// The search behind `choose_region_bounds`. All regions begin with a bound that is tighter than the
// best single one. It then loosens, again and again, the region that saves the most bytes for the
// error that it adds, as long as the budget holds (after Jin and others, HPDC 2021).

namespace qcomm::detail {

struct RegionTrial {
  ErrorBounded compressor;
  RegionBounds regions;
  double error;
  double ratio;
};

template <class T>
class RegionSearch {
 public:
  /// `settings` has no bound.
  RegionSearch(std::span<const T> field, const Shape& shape, const Shape& block, double budget,
               const ErrorBounded& settings, FunctionRef<double(std::span<const T>)> measure)
      : field_{field},
        shape_{shape},
        block_{block},
        count_{count_blocks(shape, block)},
        budget_{budget},
        settings_{settings},
        measure_{measure},
        restored_(field.size()) {
    if (!(budget >= 0)) throw InvalidArgument(text("the budget is ", budget, "; use 0 or more"));
    ErrorBounded whole_range = settings;
    whole_range.relative = 1;
    range_ = inspect(compress(whole_range, field, shape)).bound.value_or(0);
    if (range_ == 0)
      throw InvalidArgument(
          "the field has no two finite values that differ, so there is nothing to plan");
  }

  /// A measure need not rise with the bound, so it also tries some beyond the first that fails.
  RegionTrial best_single() {
    RegionTrial best = try_single(range_);
    for (int halvings = 1; !passes(best.error); ++halvings) {
      if (halvings > 60) {
        throw InvalidArgument(text("even a bound of ", best.regions.bounds.front(),
                                   " gives a measure of ", best.error, ", above the budget of ",
                                   budget_));
      }
      best = try_single(std::ldexp(range_, -halvings));
    }
    const double passed = best.regions.bounds.front();
    for (int step = 1; step < 32; ++step) {
      const RegionTrial other = try_single(passed * (1 + step % 16 / 16.0) * (step < 16 ? 1 : 2));
      if (passes(other.error) && other.ratio > best.ratio) best = other;
    }
    return best;
  }

  /// It returns one bound for all regions if that is better.
  RegionTrial best_by_region(const RegionTrial& single) {
    // The bounds are powers of two times this, and tighter than the compressor's own.
    unit_ = single.regions.bounds.front();
    top_ = std::max(std::ilogb(range_ / unit_), 0);
    int start = -1;
    while (start > -8 && !passes(2 * try_regions(std::vector<int>(count_, start)).error)) --start;
    std::vector<int> rungs(count_, start);
    double error = try_regions(rungs).error;
    std::priority_queue<std::pair<double, std::size_t>> queue;
    for (std::size_t region = 0; region < count_; ++region) queue.emplace(endless, region);
    // A region's gain is found again when it is the best so far, since others have changed
    // meanwhile.
    for (std::vector<bool> is_fresh(count_); !queue.empty() && passes(error);) {
      const std::size_t region = queue.top().second;
      queue.pop();
      const double saved = size_of(region, rungs[region]) - size_of(region, rungs[region] + 1);
      restore(region, rungs[region] + 1);
      const double next = measure_(restored_);
      const double gain = saved / (std::max(next - error, 0.0) +
                                   budget_ / static_cast<double>(16 * count_) + least);
      const bool is_useful = passes(next) && saved > 0;
      if (is_useful && (is_fresh[region] || queue.empty() || gain >= queue.top().first)) {
        error = next;
        is_fresh[region] = false;
        if (++rungs[region] < top_) queue.emplace(gain, region);
      } else {
        restore(region, rungs[region]);
        is_fresh[region] = true;
        if (is_useful) queue.emplace(gain, region);
      }
    }
    RegionTrial found = try_regions(rungs);
    RegionTrial uniform = try_stream(single.compressor, single.regions);
    if (passes(found.error) && (found.ratio > uniform.ratio || !passes(uniform.error)))
      return found;
    if (passes(uniform.error)) return uniform;
    throw InvalidArgument(text("no bounds for blocks of ", describe(block_),
                               " meet the budget, but one of ", unit_,
                               " for the whole field does"));
  }

 private:
  static constexpr double endless = std::numeric_limits<double>::infinity();
  static constexpr double least = 1e-200;  // So that a budget of 0 divides nothing by 0.

  [[nodiscard]] bool passes(double error) const { return error <= budget_; }

  [[nodiscard]] ErrorBounded with_bound(double bound) const {
    ErrorBounded compressor = settings_;
    compressor.absolute = bound;
    return compressor;
  }

  [[nodiscard]] ErrorBounded loosest() const { return with_bound(std::ldexp(unit_, top_ + 1)); }

  RegionTrial judge(const ErrorBounded& compressor, const RegionBounds& regions,
                    const std::vector<std::byte>& stream) {
    decompress(compressor, stream, restored_);
    return {compressor, regions, measure_(restored_),
            static_cast<double>(field_.size_bytes()) / static_cast<double>(stream.size())};
  }

  RegionTrial try_single(double bound) {
    return judge(with_bound(bound), {block_, std::vector<double>(count_, bound)},
                 compress(with_bound(bound), field_, shape_));
  }

  RegionTrial try_stream(const ErrorBounded& compressor, const RegionBounds& regions) {
    return judge(compressor, regions, compress_regions(compressor, field_, regions, shape_));
  }

  RegionTrial try_regions(const std::vector<int>& rungs) {
    RegionBounds regions{block_, {}};
    for (const int rung : rungs) regions.bounds.push_back(std::ldexp(unit_, rung));
    return try_stream(loosest(), regions);
  }

  struct Region {
    Shape first;
    Shape extents;
    std::size_t count = 1;
  };

  [[nodiscard]] Region region_at(std::size_t index) const {
    const auto blocks = blocks_along(shape_, block_);
    auto first = padded(block_);
    auto extents = padded(shape_);
    std::size_t count = 1;
    for (std::size_t d = most_extents; d-- != 0; index /= blocks[d]) {
      const std::size_t side = std::exchange(first[d], index % blocks[d] * first[d]);
      count *= extents[d] = std::min(side, extents[d] - first[d]);
    }
    const auto own = [&](const auto& numbers) {
      return shape_from(std::span{numbers}.last(shape_.dimensions()));
    };
    return {own(first), own(extents), count};
  }

  /// Calls `f(index in the field, index in the region)` for each of a region's values.
  template <class F>
  void each_in(const Region& region, const F& f) const {
    const std::size_t last = shape_.dimensions() - 1;
    const std::size_t length = region.extents.extent(last);
    for (std::size_t i = 0; i < region.count; i += length) {
      std::size_t at = 0;
      for (std::size_t d = last + 1, rest = i, stride = 1; d-- != 0;
           rest /= region.extents.extent(d), stride *= shape_.extent(d))
        at += (region.first.extent(d) + rest % region.extents.extent(d)) * stride;
      for (std::size_t k = 0; k < length; ++k) f(at + k, i + k);
    }
  }

  /// Gives a region the values that it has at this rung. They do not depend on the other regions.
  void restore(std::size_t index, int rung) {
    std::vector<std::byte>& stream = streams_[rung];
    if (stream.empty())
      stream =
          compress_regions(loosest(), field_,
                           {block_, std::vector<double>(count_, std::ldexp(unit_, rung))}, shape_);
    const Region region = region_at(index);
    std::vector<T> values(region.count);
    decompress_box(loosest(), stream, region.first, region.extents, values);
    each_in(region, [&](std::size_t at, std::size_t i) { restored_[at] = values[i]; });
  }

  /// The bytes of a region alone.
  double size_of(std::size_t index, int rung) {
    double& size = sizes_[{index, rung}];
    if (size != 0) return size;
    const Region region = region_at(index);
    std::vector<T> values(region.count);
    each_in(region, [&](std::size_t at, std::size_t i) { values[i] = field_[at]; });
    return size = static_cast<double>(compress_regions(loosest(), values,
                                                       {region.extents, {std::ldexp(unit_, rung)}},
                                                       region.extents)
                                          .size());
  }

  std::span<const T> field_;
  Shape shape_;
  Shape block_;
  std::size_t count_;
  double budget_;
  ErrorBounded settings_;
  FunctionRef<double(std::span<const T>)> measure_;
  std::vector<T> restored_;
  double range_ = 0;
  double unit_ = 0;
  int top_ = 0;
  std::map<int, std::vector<std::byte>> streams_;  // With all regions at one rung.
  std::map<std::pair<std::size_t, int>, double> sizes_;
};

}  // namespace qcomm::detail
