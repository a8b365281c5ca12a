#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/exec/tiles/fixed_point.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// How `Gossip` cuts a model. A large one travels in slices, so that the memory for coding is that
/// of one slice. A piece is what one tensor has in one slice, and is averaged by itself.
struct ModelPieces {
  struct Piece {
    std::size_t first = 0;
    std::size_t count = 0;
    std::size_t tile = 0;  ///< Where it begins if every piece begins a new tile.
    bool ends_slice = false;
  };

  static constexpr std::size_t most_in_small_model = std::size_t{1} << 18;

  /// `lengths` are those of the tensors, or empty if the model is one array.
  ModelPieces(std::size_t values, std::span<const std::size_t> lengths)
      : count{values}, slice{slice_for(values)} {
    std::size_t at = 0;
    std::size_t filled = 0;
    for (std::size_t left : lengths.empty() ? std::span{&count, 1} : lengths) {
      while (left != 0) {
        const std::size_t length = std::min(left, slice);
        if (filled + length > slice) {
          all.back().ends_slice = true;
          filled = 0;
        }
        all.push_back({at, length, tiles});
        longest = std::max(longest, length);
        tiles += tile_count(length);
        filled += length;
        at += length;
        left -= length;
      }
    }
    if (all.empty()) all.push_back({});
    all.back().ends_slice = true;
  }

  [[nodiscard]] bool is_large() const { return count > most_in_small_model; }

  const std::size_t count;
  const std::size_t slice;  ///< The most values in one.
  std::size_t longest = 0;
  std::size_t tiles = 0;
  PodVector<Piece> all;

 private:
  static std::size_t slice_for(std::size_t values) {
    if (values <= most_in_small_model) return most_in_small_model;
    return std::max(std::bit_floor(values / 128), std::size_t{1} << 16);
  }
};

/// One piece of an array that has a value for each of the model's, and is zero at first. For a
/// large model the array is kept in `FixedPoint`, and `values` is a copy in `room`.
template <class T, class Space>
class OpenPiece {
 public:
  OpenPiece(const Space& space, StateArray& array, const ModelPieces& model,
            const ModelPieces::Piece& piece, T* room)
      : space_{&space} {
    if (!model.is_large()) {
      T* const whole = reinterpret_cast<T*>(array.on(space, model.count * sizeof(T)));
      values = {whole + piece.first, piece.count};
      return;
    }
    using Code = typename FixedPoint<T>::Code;
    auto* const codes =
        reinterpret_cast<Code*>(array.on(space, model.tiles * FixedPoint<T>::tile_bytes));
    T* const steps = reinterpret_cast<T*>(codes + model.tiles * tile_size);
    kept_ = {codes + piece.tile * tile_size, steps + piece.tile};
    values = {room, piece.count};
    launch_tiles(space, FromFixedPointKernel<T>{kept_, room, piece.count}, tile_count(piece.count));
  }

  /// Keeps the changes to `values`. Returns what that has rounded off, or nothing if it is exact.
  std::span<const T> close() const {
    if (kept_.codes == nullptr) return {};
    launch_tiles(*space_, ToFixedPointKernel<T>{kept_, values.data(), values.size()},
                 tile_count(values.size()));
    return values;
  }

  std::span<T> values;

 private:
  const Space* space_;
  FixedPoint<T> kept_{};
};

}  // namespace qcomm::detail
