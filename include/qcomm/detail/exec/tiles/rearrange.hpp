#pragma once

#include <cstddef>
#include <qcomm/detail/exec/tiles/convert.hpp>
#include <qcomm/detail/util/buffer.hpp>

namespace qcomm::detail {

/// A `Convert` of a tensor with any strides, whose wide values are row-major. The `Convert` counts
/// real values, and may have fewer than the tensor. The rest are then left alone.
///
/// A row is the values that differ only in the last index. A thread moves a cache line's worth of
/// one row, and successive threads take the rows that are neighbours in the tensor's memory. So
/// both sides are read and written in whole lines.
template <class T>
struct Rearrange {
  static constexpr const char* label = "qcomm::layout";
  static constexpr bool is_scalar = true;
  static constexpr bool has_table = true;

  Rearrange(const Convert<T>& copy, const Arrangement& arrangement, std::size_t components = 1)
      : copy_{copy}, in_pairs_{components - 1} {
    const std::size_t last = arrangement.dimensions() - 1;
    columns_ = arrangement.extents[last] * components;
    column_stride_ = arrangement.strides[last] * components;
    const Arrangement::Numbers order = arrangement.by_stride();
    for (std::size_t i = 0; i <= last; ++i) {
      const std::size_t d = order[i];
      if (d == last) continue;
      rows_ *= arrangement.extents[d];
      Axis& axis = axes_[axis_count_++] = {arrangement.extents[d],
                                           arrangement.strides[d] * components, components};
      for (std::size_t faster = d + 1; faster <= last; ++faster)
        axis.wide_stride *= arrangement.extents[faster];
    }
    columns_in_part_ = columns_in_task * greater<std::size_t>(tasks_in_part / rows_, 1);
  }

  /// Moves `count` real values between complex elements and two planes, which have all real parts
  /// before all imaginary ones.
  static Rearrange into_planes(const T* pairs, T* planes, std::size_t count, bool inward) {
    return {{const_cast<T*>(pairs), planes, count, element_kind<T>, inward, false},
            {.strides = {1, 2}, .extents = {2, count / 2}}};
  }

  [[nodiscard]] std::size_t parts() const {
    return copy_.count == 0
               ? 0
               : divide_up(rows_, tasks_in_part) * divide_up(columns_, columns_in_part_);
  }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t across = divide_up(columns_, columns_in_part_);
    const std::size_t row = item.part / across * tasks_in_part;
    const std::size_t column = item.part % across * columns_in_part_;
    const auto rows = static_cast<int>(lesser(rows_ - row, std::size_t{tasks_in_part}));
    const auto strips = static_cast<int>(
        divide_up(lesser(columns_ - column, columns_in_part_), std::size_t{columns_in_task}));
    const SmallDivisor by_rows{rows};
    copy_.with_cast([&](auto cast) QCOMM_LAMBDA {
      team.tasks(rows * strips, [&](int i) QCOMM_LAMBDA {
        const int strip = by_rows.divide(i);
        move<decltype(cast)>(row + static_cast<std::size_t>(i - strip * rows),
                             column + static_cast<std::size_t>(strip) * columns_in_task);
      });
    });
  }

 private:
  static constexpr std::size_t tasks_in_part = 256;
  static constexpr std::size_t columns_in_task = 16;

  struct Axis {
    std::size_t extent;
    std::size_t stride;
    std::size_t wide_stride;
  };

  template <class Cast>
  QCOMM_INLINE void move(std::size_t row, std::size_t column) const {
    using Aliased __attribute__((may_alias)) = typename Cast::Code;
    Aliased* codes = static_cast<Aliased*>(copy_.tensor) + (column >> in_pairs_) * column_stride_;
    std::size_t first = column;
    for (int a = 0; a < axis_count_; ++a) {
      const std::size_t index = a + 1 == axis_count_ ? row : row % axes_[a].extent;
      if (a + 1 != axis_count_) row /= axes_[a].extent;
      codes += index * axes_[a].stride;
      first += index * axes_[a].wide_stride;
    }
    if (first >= copy_.count) return;
    T* const values = copy_.wide + first;
    const std::size_t n =
        lesser(lesser(columns_ - column, copy_.count - first), std::size_t{columns_in_task});
    const auto each = [&](const auto& f) QCOMM_LAMBDA {
      const std::size_t stride = column_stride_;
      if (in_pairs_ == 0) {
        for (std::size_t c = 0; c < n; ++c) f(values[c], codes + c * stride);
      } else {
        for (std::size_t c = 0; c < n; ++c) f(values[c], codes + c / 2 * stride + c % 2);
      }
    };
    if (copy_.inward) {
      each([](T& value, const Aliased* code) QCOMM_LAMBDA { value = Cast::widen(*code); });
    } else {
      each([&](T value, Aliased* code)
               QCOMM_LAMBDA { *code = copy_.template narrow<Cast>(value); });
    }
  }

  Convert<T> copy_;
  Array<Axis, Arrangement::max_dimensions - 1> axes_{};  // All but the last, fastest first.
  int axis_count_ = 0;
  std::size_t in_pairs_;  // 1 for complex elements.
  std::size_t rows_ = 1;
  std::size_t columns_ = 0;
  std::size_t columns_in_part_ = 0;
  std::size_t column_stride_ = 0;
};

/// Copies `count` values of a tensor into row-major order at `wide`, or back if not `inward`.
template <class T, class Space>
void rearrange(Launcher<Space>& launcher, const T* tensor, const Arrangement& arrangement,
               std::span<T> wide, bool inward, std::size_t components = 1) {
  launcher.run(1, [&](std::size_t /*job*/) {
    return Rearrange<T>{
        {const_cast<T*>(tensor), wide.data(), wide.size(), element_kind<T>, inward, false},
        arrangement,
        components};
  });
}

/// Copies complex elements into two planes, or back if not `inward`.
template <class T, class Space>
void separate_parts(Launcher<Space>& launcher, const T* pairs, std::span<T> planes, bool inward) {
  launcher.run(planes.empty() ? 0 : 1, [&](std::size_t /*job*/) {
    return Rearrange<T>::into_planes(pairs, planes.data(), planes.size(), inward);
  });
}

}  // namespace qcomm::detail
