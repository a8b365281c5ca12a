#pragma once

#include <cstddef>
#include <qcomm/compressors/block_quantizer.hpp>
#include <vector>

// One encoding on its own, without a collective. Instantiated beside the collective, in
// host_quantizers.cpp, so that the two share their kernels.

namespace qcomm::test {

template <class T>
std::vector<std::byte> encode_blocks(const BlockQuantizer& quantizer, const Call& call,
                                     const std::vector<T>& values);

/// What any other rank decodes from `call.rank`'s encoding.
template <class T>
std::vector<T> round_trip(const BlockQuantizer& quantizer, const Call& call,
                          const std::vector<T>& values);

}  // namespace qcomm::test
