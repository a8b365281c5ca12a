#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/testing/detail/checks.hpp>
#include <qcomm/testing/detail/samples.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail::kit {

/// A codec on the host, without its type.
template <class T>
struct AnyCodec {
  std::size_t unit;
  bool fixed_rate;
  bool lossless;
  std::optional<double> bound;
  std::function<std::size_t(std::size_t)> max_bytes;
  std::function<std::size_t(std::size_t)> scratch_bytes;
  std::function<std::size_t(Piece, std::span<const T>, std::span<std::byte>)> encode;
  std::function<void(Piece, std::span<const std::byte>, std::span<T>)> decode;
};

template <class T, class C>
AnyCodec<T> erase_codec(const C& compressor, const Call& call,
                        [[maybe_unused]] std::span<const T> values) {
  using Space = Kokkos::DefaultHostExecutionSpace;
  const auto codec = [&] {
    if constexpr (SummarizingCompressor<C, T>) {
      std::vector<std::byte> scratch(max_summary_bytes);
      return compressor.template codec<T>(
          call, compressor.summarize(Space{}, values, std::span<std::byte>{scratch}));
    } else {
      return compressor.template codec<T>(call);
    }
  }();
  using Made = std::remove_const_t<decltype(codec)>;
  return {codec.unit(),
          FixedRateCodec<Made>,
          LosslessCodec<Made>,
          bound_of(codec),
          [codec](std::size_t count) { return codec.max_bytes(count); },
          [codec](std::size_t count) { return scratch_bytes_of(codec, Space{}, count); },
          [codec](Piece piece, std::span<const T> from, std::span<std::byte> to) {
            const std::size_t written = codec.encode(Space{}, piece, from, to);
            Space{}.fence();
            return written;
          },
          [codec](Piece piece, std::span<const std::byte> from, std::span<T> to) {
            codec.decode(Space{}, piece, from, to);
            Space{}.fence();
          }};
}

/// The checks that call a codec directly, where its memory can be watched.
template <class T>
class CodecChecks {
 public:
  using Values = std::vector<T>;
  using Maker = std::function<AnyCodec<T>(const Call&, std::span<const T>)>;

  /// Without a maker there are no calls, and nothing to check.
  CodecChecks() = default;
  CodecChecks(Maker make, std::vector<Call> calls)
      : make_{std::move(make)}, calls_{std::move(calls)} {}

  void size_bound() const {
    for (const Call& call : calls_) {
      for (const std::size_t count : awkward_lengths) {
        for (const Values& values : {random_patterns<T>(count, 1), bell_values<T>(count, 2)}) {
          if (count != 0) encode(make_(call, values), values, 0, 0);
        }
      }
    }
  }

  void tails() const {
    for (const Call& call : calls_) {
      for (const std::size_t count : awkward_lengths) {
        if (count == 0) continue;  // A collective does not encode nothing.
        const Values values = bell_values<T>(count, 3);
        const AnyCodec<T> codec = make_(call, values);
        require(same_bits(round_trip(codec, values, 0, 0), round_trip(codec, values, 0, 1000)),
                "with ", count, " values, encode reads beyond them or decode leaves some unset");
      }
    }
  }

  void cutting() const {
    for (const Call& call : calls_) {
      const std::size_t unit = make_(call, bell_values<T>(1, 4)).unit;
      require(unit != 0, "unit() is 0");
      if (unit > std::size_t{1} << 16) continue;  // Several such units would take too long.
      const Values values = bell_values<T>(2 * unit + unit / 2 + 300, 4);
      const AnyCodec<T> codec = make_(call, values);
      Values joined;
      for (const std::size_t end : {unit, 2 * unit, values.size()}) {
        const Values part = round_trip(codec, {values.data() + joined.size(), values.data() + end},
                                       joined.size(), 0);
        joined.insert(joined.end(), part.begin(), part.end());
      }
      require(same_bits(joined, round_trip(codec, values, 0, 0)), "cuts at multiples of ", unit,
              " change the decoded values");
    }
  }

  /// For values that only move, so there is no slack. Returns whether a bound was claimed.
  [[nodiscard]] bool bounded() const {
    bool claimed = false;
    each_copy([&](const AnyCodec<T>& codec, const Values& values) {
      if (!codec.bound) return;
      claimed = true;
      const Values decoded = round_trip(codec, values, 0, 0);
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double error = std::abs(double{decoded[i]} - double{values[i]});
        require(error <= *codec.bound, "a copy errs by ", error, ", but bound() is ", *codec.bound);
      }
    });
    return claimed;
  }

  void lossless() const {
    bool claimed = false;
    each_copy([&](const AnyCodec<T>& codec, const Values& values) {
      if (!codec.lossless) return;
      claimed = true;
      require(same_bits(round_trip(codec, values, 0, 0), values), "a value comes back changed");
    });
    if (!claimed) throw DoesNotApply{};
  }

 private:
  static constexpr std::byte filler{0xa5};

  void each_copy(const std::function<void(const AnyCodec<T>&, const Values&)>& visit) const {
    for (const Call& call : calls_) {
      if (call.operation != Operation::copy) continue;
      for (const double scale : {1e-3, 1.0, 1e3}) {
        const Values values = bell_values<T>(1025, 5, scale);
        visit(make_(call, values), values);
      }
    }
  }

  static std::vector<std::byte> encode(const AnyCodec<T>& codec, const Values& values,
                                       std::size_t offset, T around) {
    const std::size_t count = values.size();
    const std::size_t most = codec.max_bytes(count);
    Guarded<T> input{values, around};
    Guarded<std::byte> bytes{most, filler};
    Guarded<std::byte> scratch{codec.scratch_bytes(count), filler};
    const std::size_t written =
        codec.encode({offset, 0, 1, scratch.inside()}, input.inside(), bytes.inside());
    require(bytes.is_intact(), "with ", count, " values, encode writes outside max_bytes");
    require(scratch.is_intact(), "with ", count, " values, encode writes outside scratch_bytes");
    require(codec.fixed_rate ? written == most : written <= most, "with ", count,
            " values, encode returns ", written, " where max_bytes is ", most);
    return {bytes.inside().data(), bytes.inside().data() + written};
  }

  /// `around` lies beside the input, and in and beside the output.
  static Values round_trip(const AnyCodec<T>& codec, const Values& values, std::size_t offset,
                           T around) {
    Guarded<std::byte> bytes{encode(codec, values, offset, around), filler};
    Guarded<std::byte> scratch{codec.scratch_bytes(values.size()), filler};
    Guarded<T> output{values.size(), around};
    codec.decode({offset, 0, 1, scratch.inside()}, bytes.inside(), output.inside());
    require(output.is_intact() && scratch.is_intact(), "with ", values.size(),
            " values, decode writes outside its memory");
    return output.copy();
  }

  Maker make_;
  std::vector<Call> calls_;
};

}  // namespace qcomm::detail::kit
