#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <span>
#include <vector>

#include "support/numbers.hpp"

namespace bench {

/// Median seconds for each operation, and the error of the two ranks' decoded sum.
struct CodecFigures {
  double copy;
  double encode;
  double decode;
  double merge;
  double error;
  double encoded_bytes;
};

/// Runs a codec as rank 0 of two would, on buffers in the space's memory.
template <class Space>
class CodecTimer {
 public:
  CodecTimer(std::size_t length, double seconds)
      : seconds_(seconds),
        input_(upload(gaussian(0, length))),
        peer_input_(upload(gaussian(1, length))),
        values_("bench::values", length),
        sources_("bench::sources", 1),
        exact_(exact_sum(2, length)) {
    Kokkos::deep_copy(sources_, qcomm::Source{.rank = 1});
  }

  template <class Compressor>
  [[nodiscard]] CodecFigures measure(const Compressor& compressor) const {
    const auto codec = make_codec(compressor, 0);
    const std::size_t capacity = codec.max_bytes(input_.size());
    const Bytes encoded("bench::encoded", capacity);
    const Bytes sent("bench::sent", capacity);
    const Bytes received("bench::received", capacity);
    make_codec(compressor, 1).encode(space_, {.sender = 1}, read(peer_input_), bytes(sent));

    std::size_t scratch_bytes = 0;
    if constexpr (requires { codec.scratch_bytes(space_, input_.size()); })
      scratch_bytes = codec.scratch_bytes(space_, input_.size());
    const Bytes scratch("bench::scratch", scratch_bytes);

    std::size_t size = 0;
    // On one CPU thread deep_copy is memcpy. Elsewhere it is the backend's own copy.
    const auto copy = [&] { Kokkos::deep_copy(space_, values_, input_); };
    const auto encode = [&] {
      codec.encode(space_, {.scratch = bytes(scratch)}, read(input_), bytes(encoded));
    };
    const auto decode = [&] {
      codec.decode(space_, {.contributors = 2, .scratch = bytes(scratch)},
                   bytes(encoded).first(size), floats());
    };
    const qcomm::Merge<float> seal{.values = floats(),
                                   .sources = {sources_.data(), 1},
                                   .messages = bytes(received).data(),
                                   .stride = capacity,
                                   .out = bytes(encoded),
                                   .contributors = 2,
                                   .seal = true,
                                   .scratch = bytes(scratch)};
    const auto merge = [&] { size = codec.merge(space_, seal); };

    // The operations take turns, so that a slow spell of the machine falls on all of them. The
    // copy also restores the values that the merge replaces, and decode reads the merge's result.
    std::vector<double> copies;
    std::vector<double> encodes;
    std::vector<double> decodes;
    std::vector<double> merges;
    for (double spent = 0; copies.size() < 5 || spent < seconds_;) {
      spent += seconds_of([&] {
        encodes.push_back(time(encode));
        copies.push_back(time(copy));
        Kokkos::deep_copy(space_, received, sent);
        merges.push_back(time(merge));
        decodes.push_back(time(decode));
      });
    }
    return {.copy = median(copies),
            .encode = median(encodes),
            .decode = median(decodes),
            .merge = median(merges),
            .error = error_of_values(),
            .encoded_bytes = static_cast<double>(size)};
  }

 private:
  using Floats = Kokkos::View<float*, Space>;
  using Bytes = Kokkos::View<unsigned char*, Space>;
  using HostFloats = Kokkos::View<float*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

  static std::span<const float> read(const Floats& view) { return {view.data(), view.size()}; }
  [[nodiscard]] std::span<float> floats() const { return {values_.data(), values_.size()}; }
  static std::span<std::byte> bytes(const Bytes& view) {
    return std::as_writable_bytes(std::span{view.data(), view.size()});
  }

  static Floats upload(std::vector<float> values) {
    Floats view("bench::input", values.size());
    Kokkos::deep_copy(view, HostFloats(values.data(), values.size()));
    return view;
  }

  [[nodiscard]] double error_of_values() const {
    std::vector<float> decoded(values_.size());
    Kokkos::deep_copy(HostFloats(decoded.data(), decoded.size()), values_);
    return relative_squared_error(decoded, exact_);
  }

  template <class Compressor>
  [[nodiscard]] auto make_codec(const Compressor& compressor, int rank) const {
    const qcomm::Call call{.rank = rank, .ranks = 2, .depth = 1};
    if constexpr (qcomm::SummarizingCompressor<Compressor>) {
      const Bytes scratch("bench::summary", qcomm::max_summary_bytes);
      const auto mine = compressor.summarize(space_, read(input_), bytes(scratch));
      const auto theirs = compressor.summarize(space_, read(peer_input_), bytes(scratch));
      return compressor.template codec<float>(call, compressor.merge(mine, theirs));
    } else {
      return compressor.template codec<float>(call);
    }
  }

  template <class Work>
  [[nodiscard]] double time(const Work& work) const {
    space_.fence();
    return seconds_of([&] {
      work();
      space_.fence();
    });
  }

  Space space_;
  double seconds_;
  Floats input_;
  Floats peer_input_;
  Floats values_;
  Kokkos::View<qcomm::Source*, Space> sources_;
  std::vector<double> exact_;
};

}  // namespace bench
