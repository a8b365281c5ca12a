#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/detail/engine/segments.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/tiles/convert.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <span>

namespace qcomm::detail {

/// Whether some block of `block` values would hold values of two segments.
inline bool needs_padding(std::span<const Segment> segments, std::size_t block) {
  for (std::size_t s = 1; s < segments.size(); ++s) {
    if (segments[s].part == segments[s - 1].part && segments[s - 1].count % block != 0) return true;
  }
  return false;
}

/// A copy of a list in which each segment begins a new block, so that no two tensors share a scale.
/// The parts lie side by side in one array, which is both the input and the output of a round.
template <class T, class Space>
class PaddedList {
 public:
  /// Copies the segments that this rank sends. With `tracks_errors` it has zeroed `errors` too.
  PaddedList(Launcher<Space>& launcher, std::span<const Segment> segments, std::size_t block,
             std::span<const T> input, bool tracks_errors)
      : launcher_{&launcher},
        segments_{segments},
        block_{block},
        starts_{launcher.template list<std::size_t>(segments.size())} {
    std::size_t count = 0;
    for (std::size_t s = 0; s < segments.size(); ++s) {
      starts_[s] = round_up(count, block);
      count = starts_[s] + segments[s].count;
    }
    values = {launcher.template take<T>(count), count};
    if (tracks_errors) {
      errors = zeros(count);
      unpadded_ = zeros(input.size());
    }
    move(const_cast<T*>(input.data()), values.data(), &Segment::input, &Segment::is_sent, true);
  }

  /// Says where the call's parts lie in `values`. Their labels stay.
  void place(std::span<Part> parts) const {
    for (std::size_t s = 0; s < segments_.size(); ++s) {
      Part& part = parts[segments_[s].part];
      if (s == 0 || segments_[s - 1].part != segments_[s].part)
        part.input = part.output = starts_[s];
      part.count = starts_[s] + segments_[s].count - part.input;
    }
  }

  /// Copies out the segments that this rank receives, and adds the errors to `error`, which is laid
  /// out like the input. The error of the padding is dropped with it.
  void deliver(std::span<T> output, std::span<T> error) const {
    move(output.data(), values.data(), &Segment::output, &Segment::is_received, false);
    if (errors == nullptr) return;
    move(unpadded_, errors, &Segment::input, &Segment::is_sent, false);
    add_scaled(launcher_->space(), error.data(), std::span<const T>{unpadded_, error.size()}, T{1});
  }

  /// How many of the list's own values lie before this index of `values`.
  [[nodiscard]] std::size_t without_padding(std::size_t index) const {
    const auto after = std::upper_bound(starts_.begin(), starts_.end(), index);
    const auto s = static_cast<std::size_t>(after - starts_.begin()) - 1;
    return segments_[s].input + lesser(index - starts_[s], segments_[s].count);
  }

  std::span<T> values;
  T* errors = nullptr;

 private:
  [[nodiscard]] T* zeros(std::size_t count) const {
    T* const array = launcher_->template take<T>(count);
    if (count != 0) Backend<Space>::clear(launcher_->space(), array, count * sizeof(T));
    return array;
  }

  void move(T* plain, T* padded, std::size_t Segment::* offset, bool Segment::* takes_part,
            bool inward) const {
    launcher_->run(segments_.size(), [&](std::size_t s) {
      const Segment& segment = segments_[s];
      if (!(segment.*takes_part)) return Convert<T>{};
      const bool is_followed = s + 1 < segments_.size() && segments_[s + 1].part == segment.part;
      return Convert<T>{plain + segment.*offset,
                        padded + starts_[s],
                        segment.count,
                        element_kind<T>,
                        inward,
                        false,
                        is_followed ? block_ : 0};
    });
  }

  Launcher<Space>* launcher_;
  std::span<const Segment> segments_;
  std::size_t block_;
  std::span<std::size_t> starts_;
  T* unpadded_ = nullptr;  // For the errors.
};

}  // namespace qcomm::detail
