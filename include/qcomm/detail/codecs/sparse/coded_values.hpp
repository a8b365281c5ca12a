#pragma once

#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <qcomm/detail/codecs/sparse/codec.hpp>
#include <qcomm/detail/exec/tiles/cast.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <string>
#include <type_traits>

namespace qcomm::detail {

template <class T>
struct ValueBits {
  using Item = Level<T>;

  const T* values;

  [[nodiscard]] QCOMM_INLINE ValueBits from(std::size_t first) const { return {values + first}; }

  /// A negative zero is left out too.
  QCOMM_INLINE Item operator()(int i) const {
    return Float<T>::magnitude(values[i]) == 0 ? 0 : bit_copy<Item>(values[i]);
  }
};

template <class T>
struct PlainEntries {
  const T* values = nullptr;

  static QCOMM_INLINE PlainEntries in(const void* items) { return {static_cast<const T*>(items)}; }
  static QCOMM_INLINE T background() { return 0; }
  QCOMM_INLINE T operator()(int k) const { return values[k]; }
};

/// Entries are the values themselves, in another codec.
template <class T, class Inner>
struct CodedValues {
  static constexpr bool in_words = false;
  static constexpr bool lossless = LosslessCodec<Inner>;
  static constexpr bool plain = std::is_same_v<Inner, TileCodec<CastFormat<T, Identity<T>>>>;

  Inner codec;

  static ValueBits<T> items(const T* values, const Piece& /*piece*/) { return {values}; }
  static PlainEntries<T> entries(const Piece& /*piece*/) { return {}; }
};

template <class Q, class T>
concept QuantizesValues = requires(const Q& quantizer) {
  { quantizer.template codec<T>(Call{}) } -> FixedRateCodec;
};

template <class S, class Q>
concept EncodesPositions =
    requires(const S& sparsifier, const Q& quantizer) { sparsifier.with_quantizer(quantizer); };

/// Sends the values that are not zero through `quantizer`, with their positions.
template <class Q>
struct SparseValues {
  Q quantizer;

  void validate(const Call& call) const {
    detail::validate(quantizer, call);
    using T = std::conditional_t<QuantizesValues<Q, float>, float, double>;
    const std::size_t unit = quantizer.template codec<T>(call).unit();
    if (unit == 0 || sparse_run % unit != 0) {
      throw InvalidArgument(text(quantizer.describe(), " has a unit of ", unit,
                                 " values; sparse values need a power of two up to ", sparse_run));
    }
  }

  [[nodiscard]] std::string describe() const { return quantizer.describe(); }

  template <class T>
  [[nodiscard]] auto codec(Call call) const {
    call.shape = {};
    using Values = CodedValues<T, decltype(quantizer.template codec<T>(call))>;
    return SparseCodec<T, Values>{Values{quantizer.template codec<T>(call)}, call.ranks};
  }
};

}  // namespace qcomm::detail
