#include "support/stack.hpp"

#include <cstddef>
#include <limits>

namespace qcomm::test {

std::string Stack::describe() const {
  return std::visit([](const auto& held) { return held.describe(); }, compressor) + " | " +
         reducer.describe();
}

std::vector<AnyReducer> all_reducers() {
  return {ScatterReduce{}, Ring{}, Tree{.halving_from = std::numeric_limits<std::size_t>::max()},
          Tree{.halving_from = 0}};
}

std::vector<AnyCompressor> all_compressors() {
  std::vector<AnyCompressor> all{Uncompressed{}, Fp16{},      Bf16{},  Fp32{},
                                 Lossless{},     Truncated{}, Sparse{}};
  for (const int bits : {2, 4, 8}) {
    for (const auto rounding : {Rounding::subtractive, Rounding::stochastic, Rounding::nearest}) {
      all.emplace_back(BlockQuantizer{.bits = bits, .rounding = rounding});
    }
  }
  for (const int bits : {4, 8, 16}) {
    for (const Dithering dithering : {Dithering::linear, Dithering::exponential}) {
      for (const Norm norm : {Norm::max, Norm::l2}) {
        all.emplace_back(GlobalQsgd{.bits = bits, .dithering = dithering, .norm = norm});
      }
    }
  }
  all.emplace_back(ErrorBounded{.absolute = 1e-3, .effort = Effort::compact});
  all.emplace_back(ErrorBounded{.absolute = 1e-2, .effort = Effort::smallest});
  all.emplace_back(ErrorBounded{.relative = 1e-3});
  all.emplace_back(FrequencyAware{.cold = 0.01});
  return all;
}

std::vector<AnyCompressor> typical_compressors() {
  return {Uncompressed{},
          Fp16{},
          BlockQuantizer{},
          GlobalQsgd{.bits = 16},
          GlobalQsgd{.dithering = Dithering::exponential, .norm = Norm::l2},
          ErrorBounded{.relative = 1e-3},
          FrequencyAware{.cold = 0.01, .effort = Effort::compact},
          Truncated{},
          Sparse{}};
}

std::vector<Stack> with_all_reducers(const std::vector<AnyCompressor>& compressors) {
  std::vector<Stack> stacks;
  for (const AnyCompressor& compressor : compressors) {
    for (const AnyReducer& reducer : all_reducers()) stacks.push_back({compressor, reducer});
  }
  return stacks;
}

bool is_random(const AnyCompressor& compressor) {
  const auto* block = std::get_if<BlockQuantizer>(&compressor);
  return block != nullptr ? block->rounding != Rounding::nearest
                          : std::holds_alternative<GlobalQsgd>(compressor) ||
                                std::holds_alternative<FrequencyAware>(compressor);
}

Stack with_seed(Stack stack, std::uint64_t seed) {
  std::visit(
      [&](auto& held) {
        if constexpr (requires { held.seed; }) held.seed = seed;
      },
      stack.compressor);
  return stack;
}

}  // namespace qcomm::test
