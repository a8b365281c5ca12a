#pragma once

#include <cstdint>
#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/global_qsgd.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/reducers/ring.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/any_reducer.hpp"
#include "support/kernels/shared.hpp"
#include "support/user_compressors.hpp"

namespace qcomm::test {

using AnyCompressor = std::variant<Uncompressed, Fp16, Bf16, BlockQuantizer, GlobalQsgd,
                                   ErrorBounded, FrequencyAware, Truncated, Sparse, Fp32, Lossless>;

/// A compressor and a reducer as one value: `Stack{BlockQuantizer{.bits = 4}, Ring{}}`.
struct Stack {
  AnyCompressor compressor = Uncompressed{};
  AnyReducer reducer = ScatterReduce{};

  [[nodiscard]] std::string describe() const;
};

/// ScatterReduce, Ring, a Tree that never halves and one that always does.
std::vector<AnyReducer> all_reducers();

/// Every setting of every compressor, with the default seed.
std::vector<AnyCompressor> all_compressors();

/// One setting for each path through the collective: lossless, a cast, blocks, linear codes,
/// exponential codes, a grid, rows and both user-written kinds. All of them work on up to 64 ranks.
std::vector<AnyCompressor> typical_compressors();

/// Each compressor with each of `all_reducers()`.
std::vector<Stack> with_all_reducers(const std::vector<AnyCompressor>& compressors);

/// Whether it makes random draws.
bool is_random(const AnyCompressor& compressor);

/// The same stack with another seed, if it has one.
Stack with_seed(Stack stack, std::uint64_t seed);

}  // namespace qcomm::test
