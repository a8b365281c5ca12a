#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <qcomm/detail/engine/compressor_view.hpp>
#include <qcomm/testing/detail/checks.hpp>
#include <qcomm/testing/detail/samples.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail::kit {

/// The checks that call a codec directly, where its memory can be watched.
template <class T>
class CodecChecks {
 public:
  using Values = std::vector<T>;
  using Host = Kokkos::DefaultHostExecutionSpace;
  using View = CompressorView<T, Host>;

  /// For a staged compressor there are no calls, and nothing to check.
  CodecChecks() = default;
  CodecChecks(const View& compressor, std::vector<Call> calls)
      : compressor_{compressor}, calls_{std::move(calls)} {}

  void size_bound() const {
    for (const Call& call : calls_) {
      for (const std::size_t count : awkward_lengths) {
        for (const Values& values : {random_patterns<T>(count, 1), bell_values<T>(count, 2)}) {
          if (count == 0) continue;
          with_codec(call, values, [&](const CodecView<T>& codec) { encode(codec, values, 0, 0); });
        }
      }
    }
  }

  void tails() const {
    for (const Call& call : calls_) {
      for (const std::size_t count : awkward_lengths) {
        if (count == 0) continue;  // A collective does not encode nothing.
        const Values values = bell_values<T>(count, 3);
        with_codec(call, values, [&](const CodecView<T>& codec) {
          require(same_bits(round_trip(codec, values, 0, 0), round_trip(codec, values, 0, 1000)),
                  "with ", count, " values, encode reads beyond them or decode leaves some unset");
        });
      }
    }
  }

  void cutting() const {
    for (const Call& call : calls_) {
      std::size_t unit = 0;
      with_codec(call, bell_values<T>(1, 4), [&](const CodecView<T>& codec) { unit = codec.unit; });
      require(unit != 0, "unit() is 0");
      if (unit > std::size_t{1} << 16) continue;  // Several such units would take too long.
      const Values values = bell_values<T>(2 * unit + unit / 2 + 300, 4);
      with_codec(call, values, [&](const CodecView<T>& codec) {
        Values joined;
        for (const std::size_t end : {unit, 2 * unit, values.size()}) {
          const Values part = round_trip(
              codec, {values.data() + joined.size(), values.data() + end}, joined.size(), 0);
          joined.insert(joined.end(), part.begin(), part.end());
        }
        require(same_bits(joined, round_trip(codec, values, 0, 0)), "cuts at multiples of ", unit,
                " change the decoded values");
      });
    }
  }

  /// For values that only move, so there is no slack. Returns whether a bound was claimed.
  [[nodiscard]] bool bounded() const {
    bool claimed = false;
    each_copy([&](const CodecView<T>& codec, const Values& values) {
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
    each_copy([&](const CodecView<T>& codec, const Values& values) {
      if (!codec.lossless) return;
      claimed = true;
      require(same_bits(round_trip(codec, values, 0, 0), values), "a value comes back changed");
    });
    if (!claimed) throw DoesNotApply{};
  }

 private:
  static constexpr std::byte filler{0xa5};

  void with_codec(const Call& call, const Values& values,
                  FunctionRef<void(const CodecView<T>&)> use) const {
    const Host host;
    std::vector<std::byte> scratch(max_summary_bytes);
    compressor_.with_codec(host, call, compressor_.summarize(host, values, scratch), use);
  }

  void each_copy(const std::function<void(const CodecView<T>&, const Values&)>& visit) const {
    for (const Call& call : calls_) {
      if (call.operation != Operation::copy) continue;
      for (const double scale : {1e-3, 1.0, 1e3}) {
        const Values values = bell_values<T>(1025, 5, scale);
        with_codec(call, values, [&](const CodecView<T>& codec) { visit(codec, values); });
      }
    }
  }

  static std::vector<std::byte> encode(const CodecView<T>& codec, const Values& values,
                                       std::size_t offset, T around) {
    const std::size_t count = values.size();
    const std::size_t most = codec.max_bytes(count);
    Guarded<T> input{values, around};
    Guarded<std::byte> bytes{most, filler};
    Guarded<std::byte> scratch{codec.scratch_bytes(count), filler};
    const std::size_t written =
        codec.encode({offset, 0, 1, scratch.inside()}, input.inside(), bytes.inside());
    Host{}.fence();
    require(bytes.is_intact(), "with ", count, " values, encode writes outside max_bytes");
    require(scratch.is_intact(), "with ", count, " values, encode writes outside scratch_bytes");
    return {bytes.inside().data(), bytes.inside().data() + written};
  }

  /// `around` lies beside the input, and in and beside the output.
  static Values round_trip(const CodecView<T>& codec, const Values& values, std::size_t offset,
                           T around) {
    Guarded<std::byte> bytes{encode(codec, values, offset, around), filler};
    Guarded<std::byte> scratch{codec.scratch_bytes(values.size()), filler};
    Guarded<T> output{values.size(), around};
    codec.decode({offset, 0, 1, scratch.inside()}, bytes.inside(), output.inside());
    Host{}.fence();
    require(output.is_intact() && scratch.is_intact(), "with ", values.size(),
            " values, decode writes outside its memory");
    return output.copy();
  }

  View compressor_;
  std::vector<Call> calls_;
};

}  // namespace qcomm::detail::kit
