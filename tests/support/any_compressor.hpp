#pragma once

#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/global_qsgd.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/kernels/shared.hpp"

namespace qcomm::test {

using AnyCompressor = std::variant<Uncompressed, Fp16, Bf16, BlockQuantizer, GlobalQsgd,
                                   ErrorBounded, FrequencyAware>;

inline std::string description_of(const AnyCompressor& compressor) {
  return std::visit([](const auto& chosen) { return chosen.describe(); }, compressor);
}

/// Each setting of these takes a path of its own. There is a golden stream for every one.
inline std::vector<AnyCompressor> fixed_rate_compressors() {
  return {Uncompressed{},
          Fp16{},
          Bf16{},
          BlockQuantizer{.bits = 2, .rounding = Rounding::nearest},
          BlockQuantizer{.bits = 4, .rounding = Rounding::subtractive, .seed = 7},
          BlockQuantizer{.bits = 8, .rounding = Rounding::stochastic},
          GlobalQsgd{.bits = 4, .dithering = Dithering::exponential},
          GlobalQsgd{.bits = 8, .dithering = Dithering::linear, .seed = 7},
          GlobalQsgd{.bits = 16, .dithering = Dithering::exponential, .norm = Norm::l2}};
}

/// The one of those that has this description, or else one that needs no settings to decode.
inline AnyCompressor decoder_for(const std::string& description) {
  for (const AnyCompressor& compressor : fixed_rate_compressors()) {
    if (description_of(compressor) == description) return compressor;
  }
  if (description.starts_with("FrequencyAware")) return FrequencyAware{};
  return ErrorBounded{.absolute = 1};
}

}  // namespace qcomm::test
