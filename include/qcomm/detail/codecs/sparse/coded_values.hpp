#pragma once

#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <qcomm/detail/codecs/sparse/codec.hpp>
#include <qcomm/detail/codecs/tiles/formats/cast.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <string>
#include <type_traits>

namespace qcomm::detail {

template <class T>
struct ValueBits {
  using Item = Level<T>;

  const T* values;

  /// A negative zero is left out too.
  QCOMM_INLINE Item operator()(int i) const {
    return Float<T>::magnitude(values[i]) == 0 ? 0 : bit_copy<Item>(values[i]);
  }
};

template <class T>
struct PlainEntries {
  const T* values;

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
  static PlainEntries<T> entries(const T* values, const Piece& /*piece*/) { return {values}; }
};

template <class Q, class T>
concept QuantizesValues = requires(const Q& quantizer) {
  { quantizer.template codec<T>(Call{}) } -> FixedRateCodec;
};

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
    return SparseCodec<T, Values>{Values{quantizer.template codec<T>(call)}};
  }
};

}  // namespace qcomm::detail
