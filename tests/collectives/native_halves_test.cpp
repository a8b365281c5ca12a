// The 16-bit types that the compiler has of its own.

#include <bit>
#include <cstdint>
#include <qcomm/qcomm.hpp>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

/// The bits of the sum of two ranks' values, which have the given bits.
template <class Half>
std::uint16_t doubled(std::uint16_t bits) {
  return by_rank(2, [bits](const ThreadTransport& transport) {
    std::vector<Half> values{std::bit_cast<Half>(bits)};
    Allreduce{Uncompressed{}, Ring{}, transport}.sum(values);
    return std::bit_cast<std::uint16_t>(values[0]);
  })[0];
}

TEST_CASE("Each 16-bit type is read in its own format") {
  CHECK(doubled<Float16>(0x3c00) == 0x4000);
  CHECK(doubled<BFloat16>(0x3c00) == 0x3c80);
#if defined(__x86_64__) && !defined(__CUDACC__)
#if __clang_major__ >= 15 || __GNUC__ >= 12
  CHECK(doubled<_Float16>(0x3c00) == 0x4000);
#endif
#if __clang_major__ >= 17 || __GNUC__ >= 13
  CHECK(doubled<__bf16>(0x3c00) == 0x3c80);
#endif
#endif
}

}  // namespace
}  // namespace qcomm::test
