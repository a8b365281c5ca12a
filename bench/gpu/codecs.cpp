#include <optional>
#include <qcomm/qcomm.hpp>
#include <stdexcept>
#include <string>

#include "gpu/inputs.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

class CodecTable {
 public:
  explicit CodecTable(const GpuSettings& settings)
      : settings_{settings},
        report_{"Codecs on " + size_name(settings.bytes),
                "gpu/codecs",
                {{"copy_bytes_per_second", "copy", Unit::bytes_per_second},
                 {"encode_bytes_per_second", "encode", Unit::bytes_per_second},
                 {"decode_bytes_per_second", "decode", Unit::bytes_per_second},
                 {"ratio", "ratio", Unit::factor},
                 {"largest_error", "max error", Unit::error}},
                settings.figures} {}

  /// Throws if a value comes back outside the codec's bound.
  template <class T, class Compressor>
  void add(const std::string& name, const Compressor& compressor, Pattern pattern,
           bool shaped = true) {
    if (!settings_.wants(name)) return;
    const std::size_t count = settings_.bytes / sizeof(T);
    const Values<T> input = generate<T>(pattern, count);
    const Values<T> output{"bench::output", count};
    const std::span<const T> values = span_of(input);
    const auto codec = make_codec(compressor, values, shaped ? field_shape(count) : qcomm::Shape{});
    const Values<unsigned char> message{"bench::message", codec.max_bytes(count)};
    const Values<unsigned char> scratch{"bench::scratch",
                                        qcomm::detail::scratch_bytes_of(codec, space_, count)};
    const qcomm::Piece piece{.scratch = bytes_of(scratch)};

    std::size_t size = 0;
    const double copy = time([&] { Kokkos::deep_copy(space_, output, input); });
    const double encode =
        time([&] { size = codec.encode(space_, piece, values, bytes_of(message)); });
    Kokkos::deep_copy(output, T{0});
    const double decode =
        time([&] { codec.decode(space_, piece, bytes_of(message).first(size), span_of(output)); });

    const double error = largest_difference(input, output);
    const auto bytes = static_cast<double>(settings_.bytes);
    report_.add(name, {bytes / copy, bytes / encode, bytes / decode,
                       bytes / static_cast<double>(size), error});
    if (error > qcomm::detail::bound_of(codec).value_or(error)) {
      throw std::runtime_error(name + " broke its bound");
    }
  }

 private:
  template <class Compressor, class T>
  [[nodiscard]] auto make_codec(const Compressor& compressor, std::span<const T> values,
                                const qcomm::Shape& shape) const {
    const qcomm::Call call{.operation = qcomm::Operation::copy, .shape = shape};
    if constexpr (qcomm::SummarizingCompressor<Compressor>) {
      const Values<unsigned char> scratch{"bench::summary", qcomm::max_summary_bytes};
      return compressor.template codec<T>(call,
                                          compressor.summarize(space_, values, bytes_of(scratch)));
    } else {
      return compressor.template codec<T>(call);
    }
  }

  template <class Work>
  [[nodiscard]] double time(const Work& work) const {
    return median_seconds(settings_.seconds, work);
  }

  Space space_;
  GpuSettings settings_;
  Report report_;
};

}  // namespace

void measure_codecs(const GpuSettings& settings) {
  using qcomm::ErrorBounded;
  const ErrorBounded fast{.relative = 1e-3};
  CodecTable table{settings};
  table.add<float>("bounded", fast, Pattern::field);
  table.add<float>("bounded-1d", fast, Pattern::field, false);
  table.add<float>("bounded-tight", ErrorBounded{.relative = 1e-5}, Pattern::field);
  table.add<double>("bounded-double", fast, Pattern::field);
  table.add<float>("bounded-rare-nan", fast, Pattern::rare_nan);
  table.add<float>("bounded-masked", fast, Pattern::masked);
  table.add<float>("bounded-compact",
                   ErrorBounded{.relative = 1e-3, .effort = qcomm::Effort::compact},
                   Pattern::field);
  table.add<float>("signs", qcomm::Signs{}, Pattern::noise);
  table.add<float>("sparse", qcomm::detail::SparseValues<qcomm::Uncompressed>{}, Pattern::sparse);
  table.add<float>("sparse-qsgd", qcomm::SparseQsgd{}, Pattern::noise, false);
  table.add<float>("frequency", qcomm::FrequencyAware{}, Pattern::noise, false);
}

}  // namespace bench
