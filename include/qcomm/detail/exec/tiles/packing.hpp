#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/tile.hpp>

// Code i of a tile lies at bit `i * bits` of a little-endian stream, padded to 32-bit words.

namespace qcomm::detail {

QCOMM_INLINE constexpr int packed_bytes(int count, int bits) {
  return (count * bits + 31) / 32 * 4;
}

/// Writes codes of 2, 4 or 8 bits.
template <class Lanes>
QCOMM_INLINE void pack(const Lanes& lanes, const Share<Lanes, std::uint8_t>& codes, int count,
                       int bits, std::byte* to) {
  constexpr int quads = Lanes::width / 4;
  const int bytes = packed_bytes(count, bits);
  Array<std::uint32_t, quads> quad;
  copy_words(quad, codes);
  if (bits == 8) {
    lanes.store(to, bytes / 4, quad);
  } else if (bits == 4) {
    Array<std::uint16_t, quads> packed;
    for (int i = 0; i < quads; ++i) {
      const std::uint32_t pairs = (quad[i] | quad[i] >> 4) & 0x00ff00ffU;
      packed[i] = static_cast<std::uint16_t>(pairs | pairs >> 8);
    }
    lanes.store(to, bytes / 2, packed);
  } else {
    Array<std::uint8_t, quads> packed;
    for (int i = 0; i < quads; ++i) {
      const std::uint32_t pairs = quad[i] | quad[i] >> 6;
      packed[i] = static_cast<std::uint8_t>(pairs | pairs >> 12);
    }
    lanes.store(to, bytes, packed);
  }
}

template <class Lanes>
QCOMM_INLINE void unpack(const Lanes& lanes, const std::byte* from, int count, int bits,
                         Share<Lanes, std::uint8_t>& codes) {
  constexpr int quads = Lanes::width / 4;
  const int bytes = packed_bytes(count, bits);
  Array<std::uint32_t, quads> quad;
  if (bits == 8) {
    lanes.load(from, bytes / 4, quad);
  } else if (bits == 4) {
    Array<std::uint16_t, quads> packed;
    lanes.load(from, bytes / 2, packed);
    for (int i = 0; i < quads; ++i) {
      const std::uint32_t pairs = (packed[i] | std::uint32_t{packed[i]} << 8) & 0x00ff00ffU;
      quad[i] = (pairs | pairs << 4) & 0x0f0f0f0fU;
    }
  } else {
    Array<std::uint8_t, quads> packed;
    lanes.load(from, bytes, packed);
    for (int i = 0; i < quads; ++i) {
      const std::uint32_t pairs = (packed[i] | std::uint32_t{packed[i]} << 12) & 0x000f000fU;
      quad[i] = (pairs | pairs << 6) & 0x03030303U;
    }
  }
  copy_words(codes, quad);
}

/// Writes codes of one bit. A word spans eight threads of a GPU, which add their shares.
template <class Lanes>
QCOMM_INLINE void pack_bits(const Lanes& lanes, const Share<Lanes, std::uint8_t>& codes, int count,
                            std::byte* to) {
  constexpr int quads = Lanes::width / 4;
  Array<std::uint32_t, quads> quad;
  copy_words(quad, codes);
  for (int i = 0; i < quads; ++i) quad[i] = quad[i] * 0x10204080U >> 28 << lanes.quad(i) % 8 * 4;
  Array<std::uint32_t, tile_size / 32> words;
  for (int w = 0; w < tile_size / 32; ++w) {
    std::uint32_t own = 0;
    for (int i = 0; i < quads; ++i) own += lanes.quad(i) / 8 == w ? quad[i] : 0;
    words[w] = lanes.sum(own);
  }
  for (int w = 0; w < tile_size / 32; ++w) {
    if (32 * w < count) lanes.store_once(to + std::ptrdiff_t{4} * w, words[w]);
  }
}

template <class Lanes>
QCOMM_INLINE void unpack_bits(const Lanes& lanes, const std::byte* from, int count,
                              Share<Lanes, std::uint8_t>& codes) {
  constexpr int quads = Lanes::width / 4;
  Array<std::uint32_t, quads> quad;
  fill(quad, 0U);
  for (int w = 0; w < tile_size / 32; ++w) {
    const auto word =
        32 * w < count ? lanes.template load_once<std::uint32_t>(from + std::ptrdiff_t{4} * w) : 0;
    for (int i = 0; i < quads; ++i) quad[i] |= lanes.quad(i) / 8 == w ? word : 0;
  }
  for (int i = 0; i < quads; ++i) {
    quad[i] = (quad[i] >> lanes.quad(i) % 8 * 4 & 15) * 0x00204081U & 0x01010101U;
  }
  copy_words(codes, quad);
}

}  // namespace qcomm::detail
