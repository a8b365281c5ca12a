#pragma once

#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/block/rule.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <span>

namespace qcomm::detail {

/// Each block is its scale and then the rule's `Code`. One thread codes a whole block.
template <class T, class Rule, bool Encodes>
struct CodeBlocks {
  static constexpr const char* label = Encodes ? "qcomm::encode" : "qcomm::decode";
  static constexpr int width = Rule::block;
  static constexpr std::size_t record = sizeof(T) + sizeof(typename Rule::Code);
  static constexpr std::size_t blocks_in_team = 256;

  Rule rule;
  T* values;
  std::size_t count;
  std::byte* bytes;
  Random random;
  std::size_t first_block;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const std::size_t first = static_cast<std::size_t>(index) * blocks_in_team;
    const std::size_t blocks =
        lesser(divide_up<std::size_t>(count, width) - first, std::size_t{blocks_in_team});
    team.tasks(static_cast<int>(blocks), [&](int b) QCOMM_LAMBDA {
      const std::size_t block = first + static_cast<std::size_t>(b);
      const auto valid = static_cast<int>(lesser<std::size_t>(count - block * width, width));
      if constexpr (Encodes) {
        encode(block, valid);
      } else {
        decode(block, valid);
      }
    });
  }

 private:
  QCOMM_INLINE void encode(std::size_t block, int valid) const {
    Array<T, width> x;
    const T* const from = values + block * width;
    if (valid == width) {
      for (int i = 0; i < width; ++i) x[i] = from[i];
    } else {
      for (int i = 0; i < width; ++i) x[i] = i < valid ? from[i] : T{0};
    }
    const T scale = UnitScale<T>::scale_for(largest_magnitude(x));
    Array<float, width> unit;
    UnitScale<T>::shrink(x, scale, unit);
    std::byte* const to = bytes + block * record;
    write_as(to, scale);
    if constexpr (requires { rule.encode(unit.at, random); }) {
      write_as<typename Rule::Code>(to + sizeof(T),
                                    rule.encode(unit.at, random.fork(first_block + block)));
    } else {
      write_as<typename Rule::Code>(to + sizeof(T), rule.encode(unit.at));
    }
  }

  QCOMM_INLINE void decode(std::size_t block, int valid) const {
    const std::byte* const from = bytes + block * record;
    const auto scale = read_as<T>(from);
    Array<float, width> unit;
    rule.decode(read_as<typename Rule::Code>(from + sizeof(T)), unit.at);
    Array<T, width> x;
    for (int i = 0; i < width; ++i) x[i] = static_cast<T>(unit[i]) * scale;
    UnitScale<T>::settle(x, scale);
    T* const to = values + block * width;
    for (int i = 0; i < width; ++i) {
      if (i < valid) to[i] = x[i];
    }
  }
};

template <class T, class Rule>
class BlockRuleCodec {
 public:
  static constexpr bool fixed_rate = true;

  BlockRuleCodec(const Rule& rule, Random random) : rule_{rule}, random_{random} {}

  [[nodiscard]] std::size_t unit() const { return Rule::block; }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    return divide_up(count, unit()) * CodeBlocks<T, Rule, true>::record;
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    run<true>(space, piece, {const_cast<T*>(values.data()), values.size()}, bytes);
    return max_bytes(values.size());
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    run<false>(space, piece, values, {const_cast<std::byte*>(bytes.data()), bytes.size()});
  }

 private:
  template <bool Encodes, class Space>
  void run(const Space& space, const Piece& piece, std::span<T> values,
           std::span<std::byte> bytes) const {
    using Kernel = CodeBlocks<T, Rule, Encodes>;
    if (bytes.size() < max_bytes(values.size())) {
      throw InvalidArgument(text(values.size(), " values take ", max_bytes(values.size()),
                                 " bytes, not ", bytes.size()));
    }
    if (values.empty()) return;
    launch_teams(space,
                 Kernel{rule_, values.data(), values.size(), bytes.data(),
                        random_.fork(piece.sender), piece.offset / unit()},
                 static_cast<int>(divide_up(values.size(), unit() * Kernel::blocks_in_team)));
  }

  Rule rule_;
  Random random_;
};

}  // namespace qcomm::detail
