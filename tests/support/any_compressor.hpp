#pragma once

#include <qcomm/qcomm.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/kernels/shared.hpp"

namespace qcomm::test {

using AnyCompressor =
    std::variant<Uncompressed, Fp16, Bf16, BlockQuantizer, GlobalQsgd, ErrorBounded, FrequencyAware,
                 Signs, SparseQsgd, TopK, Hadamard<BlockQuantizer>, Quantized<TopK, BlockQuantizer>,
                 Fp32, Lossless, AdaptiveQuantizer, NOfM>;

inline std::string description_of(const AnyCompressor& compressor) {
  return std::visit([](const auto& chosen) { return chosen.describe(); }, compressor);
}

/// Each setting of these takes a path of its own. There is a golden stream for every one.
inline std::vector<AnyCompressor> fixed_rate_compressors() {
  return {Uncompressed{},
          Fp16{},
          Bf16{},
          Fp32{},
          BlockQuantizer{.bits = 2, .rounding = Rounding::nearest},
          BlockQuantizer{.bits = 4, .rounding = Rounding::subtractive, .seed = 7},
          BlockQuantizer{.bits = 8, .rounding = Rounding::stochastic},
          GlobalQsgd{.bits = 4, .dithering = Dithering::exponential},
          GlobalQsgd{.bits = 8, .dithering = Dithering::linear, .seed = 7},
          GlobalQsgd{.bits = 16, .dithering = Dithering::exponential, .norm = Norm::l2}};
}

/// These keep no single value close. Each has a golden stream too.
inline std::vector<AnyCompressor> coarse_compressors() {
  return {Signs{},
          SparseQsgd{.levels = 9},
          TopK{.fraction = 0.0001},
          Hadamard{BlockQuantizer{.bits = 4}, 512, 3},
          Quantized{TopK{.fraction = 0.2}, BlockQuantizer{}},
          AdaptiveQuantizer{.bits = 3.5, .seed = 5, .group = 512},
          NOfM{.n = 2, .m = 5}};
}

/// The one of those that has this description, or else one that needs no settings to decode.
inline AnyCompressor decoder_for(const std::string& description) {
  for (const auto& list : {fixed_rate_compressors(), coarse_compressors()}) {
    for (const AnyCompressor& compressor : list) {
      if (description_of(compressor) == description) return compressor;
    }
  }
  if (description == "Lossless") return Lossless{};
  if (description.starts_with("FrequencyAware")) return FrequencyAware{};
  return ErrorBounded{.absolute = 1};
}

}  // namespace qcomm::test
