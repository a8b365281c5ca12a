// Compresses and restores a raw array file under an error bound. It needs no MPI.

#include <cstdio>
#include <exception>
#include <filesystem>
#include <memory>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/streams/compress.hpp>
#include <span>
#include <stdexcept>
#include <variant>
#include <vector>

#include "distortion.hpp"
#include "options.hpp"
#include "raw_array.hpp"

namespace {

// A stream holds its own settings, so any ErrorBounded reads it.
const qcomm::ErrorBounded reader{.absolute = 1};

void describe(const std::vector<std::byte>& stream, const qcomm::StreamInfo& info,
              std::size_t bytes) {
  std::printf("compressor     %s\n", info.compressor.c_str());
  std::printf("array          %zu values of %s, %zu bytes\n", info.count,
              info.type == qcomm::ElementType::float32 ? "f32" : "f64", bytes);
  std::printf("stream         %zu bytes\n", stream.size());
  std::printf("ratio          %.2f\n", double(bytes) / double(stream.size()));
  if (info.bound) std::printf("bound          %.6g\n", *info.bound);
}

void compress_file(const Options& options) {
  const qcomm::ErrorBounded compressor{.absolute = options.absolute,
                                       .relative = options.relative,
                                       .pointwise = options.pointwise,
                                       .psnr = options.psnr,
                                       .effort = options.effort,
                                       .fill = options.fill};
  const raw::Values original = raw::read_array(options.input, options.type, options.extents);
  const qcomm::Shape shape = raw::shape_of(options.extents);
  const std::vector<std::byte> stream = std::visit(
      [&](const auto& typed) { return qcomm::compress(compressor, typed, shape); }, original);

  const qcomm::StreamInfo info = qcomm::inspect(stream);
  raw::Values restored = raw::zeros(info.type, info.count);
  std::visit([&](auto& typed) { qcomm::decompress(reader, stream, typed); }, restored);
  if (!options.stream.empty()) raw::write_bytes(options.stream, stream);
  if (!options.output.empty()) raw::write_bytes(options.output, raw::bytes_of(restored));

  describe(stream, info, raw::bytes_of(original).size());
  const raw::Distortion lost = raw::distortion_of(original, restored, options.fill);
  std::printf("largest error  %.6g\nPSNR           %.2f dB\n", lost.largest_error, lost.psnr);
}

template <class T>
void restore(const std::vector<std::byte>& stream, const qcomm::StreamInfo& info,
             const std::filesystem::path& output) {
  // A vector would fill all that the header claims before a damaged message is refused.
  const auto memory = std::make_unique_for_overwrite<T[]>(info.count);
  const std::span<T> values{memory.get(), info.count};
  qcomm::decompress(reader, stream, values);
  raw::write_bytes(output, std::as_bytes(values));
  describe(stream, info, values.size_bytes());
}

void restore_file(const Options& options) {
  const std::vector<std::byte> stream = raw::read_bytes(options.input);
  const qcomm::StreamInfo info = qcomm::inspect(stream);
  // This comes before allocating, since `inspect` cannot check an unknown compressor's count.
  if (!info.compressor.starts_with("ErrorBounded(")) {
    throw std::runtime_error("the stream was made by " + info.compressor.substr(0, 200) +
                             ", and this program restores only those of ErrorBounded");
  }
  if (info.type == qcomm::ElementType::float32) {
    restore<float>(stream, info, options.output);
  } else {
    restore<double>(stream, info, options.output);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Options options = parse_options({argv + 1, argv + argc});
    if (options.help) {
      std::fputs(usage, stdout);
    } else if (options.restore) {
      restore_file(options);
    } else {
      compress_file(options);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "compress_file: %s\n", error.what());
    return 1;
  }
}
