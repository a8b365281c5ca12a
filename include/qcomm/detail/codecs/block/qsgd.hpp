#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/block/qsgd_rules.hpp>
#include <qcomm/detail/exec/divisor.hpp>
#include <qcomm/detail/exec/tiles/packing.hpp>

namespace qcomm::detail {

/// Bare codes of 4, 8 or 16 bits, all relative to one norm that every rank knows.
template <class T>
struct QsgdFormat {
  using Value = T;
  using F = Float<T>;

  template <class Lanes>
  using Coded = Share<Lanes, std::uint16_t>;

  Random random;
  int bits;
  bool is_linear;
  bool mean;
  T norm;
  LinearRule<T> linear;
  ExponentialRule<T> exponential;
  Divisor<T> to_ratio = Divisor<T>(has_scale() ? norm : T{1});
  Divisor<T> to_norms = Divisor<T>(1);  ///< For what a rule decodes.

  /// The same format, set to restore the sum or mean of so many ranks' codes.
  [[nodiscard]] QsgdFormat summed_over(int contributors) const {
    QsgdFormat format = *this;
    const int divisor = mean ? contributors : 1;
    format.linear.zero = linear.levels * contributors;
    format.to_norms = Divisor<T>{static_cast<T>(is_linear ? linear.levels * divisor : divisor)};
    return format;
  }

  [[nodiscard]] bool adds_as_words() const { return is_linear; }

  [[nodiscard]] QCOMM_INLINE int bytes(int count) const { return packed_bytes(count, bits); }

  template <class Lanes>
  QCOMM_INLINE void quantize(const Lanes& lanes, Share<Lanes, T>& x, int rank, std::size_t tile,
                             Coded<Lanes>& coded) const {
    Draws<Lanes> draws;
    draw(lanes, random.fork(rank), tile, draws);
    if (!has_scale()) fill(x, T{0});
    if (is_linear) {
      encode_all(linear, x, draws, coded);
    } else {
      encode_all(exponential, x, draws, coded);
    }
  }

  /// Every rank but the owner is the sender of exactly one addition, so that keys its draws.
  template <class Lanes>
  QCOMM_INLINE void add(const Lanes& lanes, const Coded<Lanes>& term, int sender, std::size_t tile,
                        Coded<Lanes>& sum) const {
    if (is_linear) {
      for (int i = 0; i < Lanes::width; ++i) sum[i] = static_cast<std::uint16_t>(sum[i] + term[i]);
      return;
    }
    Draws<Lanes> draws;
    draw(lanes, random.fork(sender).fork(1), tile, draws);
    for (int i = 0; i < Lanes::width; ++i) {
      sum[i] = static_cast<std::uint16_t>(add_exponential(sum[i], term[i], draws[i]));
    }
  }

  template <class Lanes>
  static QCOMM_INLINE void prepare_to_restore(const Lanes& /*lanes*/, int /*sender*/,
                                              std::size_t /*tile*/, Coded<Lanes>& /*coded*/) {}

  template <class Lanes>
  QCOMM_INLINE void restore(const Lanes& /*lanes*/, const Coded<Lanes>& coded,
                            Share<Lanes, T>& x) const {
    if (!has_scale()) {
      fill(x, norm == 0 ? T{0} : F::nan());
    } else if (is_linear) {
      to_norms.template divide<Lanes>([&](int i) QCOMM_LAMBDA { return linear.decode(coded[i]); },
                                      [&](int i, T norms) QCOMM_LAMBDA { x[i] = norms * norm; });
    } else {
      to_norms.template divide<Lanes>(
          [&](int i) QCOMM_LAMBDA { return exponential.decode(coded[i]); },
          [&](int i, T norms) QCOMM_LAMBDA {
            // The estimate of a mean can pass the norm, and so the largest value; the mean cannot.
            const T value = norms * norm;
            x[i] =
                F::with_magnitude(value, lesser(F::magnitude(value), F::infinity - (mean ? 1 : 0)));
          });
    }
  }

  template <class Lanes>
  QCOMM_INLINE void write(const Lanes& lanes, const Coded<Lanes>& coded, int count,
                          std::byte* to) const {
    if (bits == 16) return lanes.store(to, bytes(count) / 2, coded);
    Share<Lanes, std::uint8_t> narrow;
    for (int i = 0; i < Lanes::width; ++i) narrow[i] = static_cast<std::uint8_t>(coded[i]);
    pack(lanes, narrow, count, bits == 8 ? 8 : 4, to);
  }

  template <class Lanes>
  QCOMM_INLINE void read(const Lanes& lanes, const std::byte* from, int count,
                         Coded<Lanes>& coded) const {
    if (bits == 16) return lanes.load(from, bytes(count) / 2, coded);
    Share<Lanes, std::uint8_t> narrow;
    unpack(lanes, from, count, bits == 8 ? 8 : 4, narrow);
    for (int i = 0; i < Lanes::width; ++i) coded[i] = narrow[i];
  }

 private:
  [[nodiscard]] QCOMM_INLINE bool has_scale() const { return F::is_finite(norm) && norm != 0; }

  template <class Rule, class Lanes>
  QCOMM_INLINE void encode_all(const Rule& rule, const Share<Lanes, T>& x,
                               const Draws<Lanes>& draws, Coded<Lanes>& coded) const {
    to_ratio.template divide<Lanes>(
        [&](int i) QCOMM_LAMBDA { return F::abs(x[i]); },
        [&](int i, T ratio) QCOMM_LAMBDA {
          const bool negative = bit_copy<typename F::Bits>(x[i]) < 0;
          coded[i] = static_cast<std::uint16_t>(rule.encode(ratio, negative, draws[i]));
        });
  }
};

}  // namespace qcomm::detail
