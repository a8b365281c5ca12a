// Lossless beside a byte shuffle and zstd.

#include <zstd.h>

#include <array>
#include <cstddef>
#include <qcomm/compressors/lossless.hpp>
#include <qcomm/streams/compress.hpp>
#include <stdexcept>
#include <vector>

#include "allreduce/timing.hpp"
#include "fields/field_table.hpp"
#include "fields/parts.hpp"
#include "fields/round_trip.hpp"
#include "support/numbers.hpp"

namespace bench {
namespace {

/// Gathers byte k of every value in plane k, or undoes that. The compiler vectorizes it for the
/// best instruction set, as it does qcomm's kernels.
template <class T, bool forward>
void shuffle(const std::byte* from, std::byte* to, std::size_t count) {
  qcomm::detail::run_with(qcomm::detail::active_isa(), [=]() QCOMM_LAMBDA {
    QCOMM_INDEPENDENT
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t k = 0; k < sizeof(T); ++k) {
        to[forward ? k * count + i : i * sizeof(T) + k] =
            from[forward ? i * sizeof(T) + k : k * count + i];
      }
    }
  });
}

qcomm::Shape shape_of(const raw::Extents& extents) {
  if (extents.size() == 3) return {extents[0], extents[1], extents[2]};
  return extents.size() == 2 ? qcomm::Shape{extents[0], extents[1]} : qcomm::Shape{};
}

/// Both coders get their buffers beforehand, and zstd its contexts too.
template <class T>
FieldRow measure(const Field& field, const std::vector<T>& values, double budget) {
  const std::size_t bytes = values.size() * sizeof(T);
  std::vector<T> restored(values.size());
  std::vector<std::byte> planes(bytes);
  std::vector<std::byte> peer(ZSTD_compressBound(bytes));
  std::vector<std::byte> own(qcomm::max_compressed_bytes<T>(qcomm::Lossless{}, values.size()));
  std::size_t peer_size = 0;
  std::size_t own_size = 0;
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> encoder{ZSTD_createCCtx(),
                                                                     &ZSTD_freeCCtx};
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder{ZSTD_createDCtx(),
                                                                     &ZSTD_freeDCtx};
  const std::array<std::function<void()>, 4> steps{
      [&] {
        own_size = qcomm::compress_into(qcomm::Lossless{}, values, own, shape_of(field.extents));
      },
      [&] { qcomm::decompress(qcomm::Lossless{}, std::span{own}.first(own_size), restored); },
      [&] {
        shuffle<T, true>(std::as_bytes(std::span{values}).data(), planes.data(), values.size());
        peer_size =
            ZSTD_compressCCtx(encoder.get(), peer.data(), peer.size(), planes.data(), bytes, 1);
      },
      [&] {
        ZSTD_decompressDCtx(decoder.get(), planes.data(), bytes, peer.data(), peer_size);
        shuffle<T, false>(planes.data(), std::as_writable_bytes(std::span{restored}).data(),
                          values.size());
      }};
  for (const std::size_t coder : {0U, 2U}) {
    std::ranges::fill(restored, T{-3});
    steps[coder]();
    steps[coder + 1]();
    if (!std::ranges::equal(std::as_bytes(std::span{restored}), std::as_bytes(std::span{values})))
      throw std::runtime_error(field.name + " did not come back with the same bits");
  }
  std::array<std::vector<double>, 4> seconds;
  const auto round = [&] {
    for (std::size_t s = 0; s < steps.size(); ++s) seconds[s].push_back(seconds_of(steps[s]));
  };
  for (std::size_t left = samples_within(2 * budget, seconds_of(round)); left > 0; --left) round();
  const double ratio = field.bytes() / static_cast<double>(own_size);
  return {&field,
          {ratio, static_cast<double>(peer_size) / static_cast<double>(own_size),
           field.bytes() / median(seconds[0]), field.bytes() / median(seconds[1]),
           median(seconds[2]) / median(seconds[0]), median(seconds[3]) / median(seconds[1])}};
}

}  // namespace

void run_lossless(const FieldSettings& settings) {
  std::vector<FieldRow> rows;
  rows.reserve(settings.fields.size());
  for (const Field& field : settings.fields) {
    rows.push_back(
        std::visit([&](const auto& values) { return measure(field, values, settings.seconds); },
                   field.values));
  }
  print_with_mean({"Lossless",
                   "lossless",
                   {{"ratio", "ratio", Unit::factor},
                    {"ratio_over_zstd", "ratio/zstd", Unit::factor},
                    {"compress_bytes_per_second", "compress", Unit::low_bytes_per_second},
                    {"decompress_bytes_per_second", "decompress", Unit::low_bytes_per_second},
                    {"compress_over_zstd", "comp./zstd", Unit::factor},
                    {"decompress_over_zstd", "decomp./zstd", Unit::factor}},
                   settings.figures_file},
                  rows);
}

}  // namespace bench
