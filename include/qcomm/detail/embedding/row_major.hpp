#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/collectives/tables.hpp>
#include <qcomm/detail/codecs/rows/rows.hpp>
#include <qcomm/detail/exec/tiles/rearrange.hpp>
#include <span>

// The kernels work on rows, so a View in another layout is copied. Of a table, only the rows that
// were asked for are.

namespace qcomm::detail {

/// Copies some rows of a tensor that is not row-major. Its elements have 4 or 8 bytes.
class PickRows {
 public:
  static constexpr const char* label = "qcomm::pick";
  static constexpr bool is_scalar = true;
  static constexpr bool has_table = true;

  PickRows() = default;

  /// Without `picks`, it takes the first rows.
  PickRows(const void* tensor, const Arrangement& arrangement, bool is_wide,
           const std::uint64_t* picks, Extents extents, void* out)
      : tensor_{static_cast<const std::byte*>(tensor)},
        picks_{picks},
        out_{static_cast<std::byte*>(out)},
        extents_{extents},
        is_wide_{is_wide} {
    for (std::size_t d = arrangement.dimensions(); d != 0; --d)
      axes_[axis_count_++] = {arrangement.extents[d - 1], arrangement.strides[d - 1]};
  }

  [[nodiscard]] std::size_t parts() const { return extents_.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const RowRange range = extents_.part(item.part);
    team.tasks(range.count, [&](int i) QCOMM_LAMBDA { copy(range[i]); });
  }

 private:
  struct Axis {
    std::size_t extent;
    std::size_t stride;
  };

  /// Where the element with this row-major index lies.
  [[nodiscard]] QCOMM_INLINE std::size_t place_of(std::size_t index) const {
    std::size_t place = 0;
    for (int a = 0; a < axis_count_; index /= axes_[a++].extent)
      place += index % axes_[a].extent * axes_[a].stride;
    return place;
  }

  QCOMM_INLINE void copy(std::size_t row) const {
    const std::size_t first = extents_.offset(picks_ == nullptr ? row : picks_[row]);
    const auto width = static_cast<std::size_t>(extents_.width);
    const std::size_t start = place_of(first);
    for (std::size_t c = 0; c < width; ++c) {
      const std::size_t from =
          axes_[0].extent == width ? start + c * axes_[0].stride : place_of(first + c);
      const std::size_t to = extents_.offset(row) + c;
      if (is_wide_) {
        write_as(out_ + 8 * to, read_as<std::uint64_t>(tensor_ + 8 * from));
      } else {
        write_as(out_ + 4 * to, read_as<std::uint32_t>(tensor_ + 4 * from));
      }
    }
  }

  const std::byte* tensor_ = nullptr;
  const std::uint64_t* picks_ = nullptr;
  std::byte* out_ = nullptr;
  Extents extents_;
  bool is_wide_ = false;
  int axis_count_ = 0;
  Array<Axis, Arrangement::max_dimensions> axes_{};  // The last dimension's comes first.
};

template <class T, class Space>
std::span<const T> in_row_major(Launcher<Space>& launcher, const Slice<const T, Space>& slice) {
  if (slice.arrangement.is_row_major()) return slice.values;
  const std::span<T> copy{launcher.template take<T>(slice.values.size()), slice.values.size()};
  rearrange(launcher, slice.values.data(), slice.arrangement, copy, true);
  return copy;
}

template <class Space>
IntegerArray in_row_major(Launcher<Space>& launcher, const IntegerSlice<Space>& slice) {
  IntegerArray copy = slice.values;
  if (slice.arrangement.is_row_major()) return copy;
  std::byte* const bytes = launcher.template take<std::byte>(copy.size * (copy.is_wide ? 8 : 4));
  launcher.run(1, [&](std::size_t /*job*/) {
    return PickRows{copy.data, slice.arrangement, copy.is_wide, nullptr, {copy.size, 1}, bytes};
  });
  copy.data = bytes;
  return copy;
}

/// Where to write the slice's values in row-major order. `put_back` then delivers them.
template <class T, class Space>
std::span<T> row_major_room(Launcher<Space>& launcher, const Slice<T, Space>& slice) {
  if (slice.arrangement.is_row_major()) return slice.values;
  return {launcher.template take<T>(slice.values.size()), slice.values.size()};
}

template <class T, class Space>
void put_back(Launcher<Space>& launcher, std::span<T> written, const Slice<T, Space>& slice) {
  if (slice.arrangement.is_row_major()) return;
  rearrange(launcher, slice.values.data(), slice.arrangement, written, false);
}

}  // namespace qcomm::detail
