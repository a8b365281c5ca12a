#pragma once

#include <cmath>
#include <optional>
#include <qcomm/detail/registry/reducers.hpp>
#include <qcomm/planning/hardware.hpp>
#include <string>

// A stack's ratio and speed, as far as they are known without data.

namespace qcomm::detail {

// NOLINTNEXTLINE(misc-no-recursion)
inline std::optional<double> fixed_ratio(const AnyCompressor& stack, std::size_t value_bytes) {
  const Chosen& chosen = Chosen::of(stack);
  if (const auto* const outer = chosen.as<ErrorFeedback<AnyCompressor>>())
    return fixed_ratio(outer->compressor, value_bytes);
  if (const auto* const outer = chosen.as<Hadamard<AnyCompressor>>())
    return fixed_ratio(outer->compressor, value_bytes);
  const auto bytes = static_cast<double>(value_bytes);
  const auto with_scales = [&](int bits) { return bytes / (bits / 8.0 + bytes / tile_size); };
  if (chosen.as<Uncompressed>() != nullptr) return 1;
  if (chosen.as<Fp32>() != nullptr) return bytes / 4;
  if (chosen.as<Fp16>() != nullptr || chosen.as<Bf16>() != nullptr) return bytes / 2;
  if (const auto* const block = chosen.as<BlockQuantizer>()) return with_scales(block->bits);
  if (const auto* const adaptive = chosen.as<AdaptiveQuantizer>())
    return 8 * bytes / adaptive->bits;
  if (const auto* const qsgd = chosen.as<GlobalQsgd>()) return 8 * bytes / qsgd->bits;
  if (chosen.as<Signs>() != nullptr) return with_scales(1);
  return std::nullopt;
}

inline std::optional<CodecSpeed> listed_speed(const Hardware& hardware,
                                              const AnyCompressor& chosen) {
  const std::string description = chosen.describe();
  for (const CodecSpeed& codec : hardware.codecs) {
    if (parse_stack(codec.compressor).compressor.describe() == description) return codec;
  }
  if (description == Uncompressed{}.describe()) return CodecSpeed{"none", HUGE_VAL};
  return std::nullopt;
}

inline CodecSpeed speed_of(const Hardware& hardware, const AnyCompressor& chosen) {
  if (const auto listed = listed_speed(hardware, chosen)) return *listed;
  if (hardware.codec_bandwidth > 0) return {"", hardware.codec_bandwidth};
  throw InvalidArgument(
      text("the speed of ", chosen.describe(),
           " is not known; give Hardware::codec_bandwidth, or have Planner::assess measure it"));
}

/// Whether small calls with this compressor can send their values with the agreement.
inline bool can_attach(const AnyCompressor& chosen) {
  return !limits_of(chosen).is_staged && fixed_ratio(chosen, sizeof(float));
}

inline std::string describe(const Hardware& hardware) {
  std::string words = text("latency ", hardware.latency, ", bandwidths ", hardware.bandwidth, ", ",
                           hardware.codec_bandwidth, " and ", hardware.copy_bandwidth, ", overlap ",
                           hardware.overlap, ", messages of ", hardware.message_bytes,
                           hardware.has_small_calls ? ", small calls" : "");
  for (const CodecSpeed& codec : hardware.codecs) {
    words += text(", ", codec.compressor, " ", codec.in_cache, " ", codec.in_memory, " ",
                  codec.seconds_a_call);
  }
  return words;
}

inline void validate(const Hardware& hardware, const Workload& work) {
  const auto require = [](bool holds, const char* name, double value, const char* hint) {
    if (!holds) throw InvalidArgument(text("predict: ", name, " is ", value, "; use ", hint));
  };
  require(hardware.ranks >= 1, "ranks", hardware.ranks, "1 or more");
  require(hardware.latency >= 0 && hardware.latency < HUGE_VAL, "latency", hardware.latency,
          "finite seconds, 0 or more");
  require(hardware.bandwidth > 0 && (hardware.bandwidth < HUGE_VAL || hardware.ranks == 1),
          "bandwidth", hardware.bandwidth, "a finite number of bytes a second, above 0");
  require(hardware.copy_bandwidth > 0, "copy_bandwidth", hardware.copy_bandwidth, "more than 0");
  require(hardware.codec_bandwidth >= 0, "codec_bandwidth", hardware.codec_bandwidth, "0 or more");
  require(hardware.overlap >= 0 && hardware.overlap <= 1, "overlap", hardware.overlap, "0 to 1");
  require(hardware.message_bytes > 0, "message_bytes", 0, "more than 0");
  for (const CodecSpeed& codec : hardware.codecs) {
    require(codec.in_cache > 0, "a codec's in_cache", codec.in_cache, "more than 0");
    require(codec.in_memory > 0, "a codec's in_memory", codec.in_memory, "more than 0");
    require(codec.seconds_a_call >= 0, "a codec's seconds_a_call", codec.seconds_a_call,
            "0 or more");
  }
  require(work.value_bytes == 4 || work.value_bytes == 8, "value_bytes",
          static_cast<double>(work.value_bytes), "4 or 8");
  require(work.ratio.value_or(1) > 0, "ratio", work.ratio.value_or(1), "more than 0");
}

}  // namespace qcomm::detail
