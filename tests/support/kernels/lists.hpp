#pragma once

#include <qcomm/compressors/signs.hpp>
#include <qcomm/detail/codecs/bounded/codec.hpp>
#include <qcomm/detail/codecs/bounded/survey.hpp>
#include <qcomm/detail/codecs/low_rank/products.hpp>
#include <qcomm/detail/codecs/rotation/rotation.hpp>
#include <qcomm/detail/codecs/rows/ids.hpp>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <qcomm/detail/codecs/sparse/coded_values.hpp>
#include <qcomm/detail/codecs/sparse/dithered_levels.hpp>
#include <qcomm/detail/codecs/sparse/select.hpp>
#include <qcomm/detail/codecs/tiles/convert.hpp>
#include <qcomm/detail/codecs/tiles/formats/block.hpp>
#include <qcomm/detail/codecs/tiles/formats/qsgd.hpp>
#include <qcomm/detail/codecs/tiles/norms.hpp>
#include <qcomm/detail/engine/payload.hpp>
#include <qcomm/detail/exec/blend.hpp>

#include "device/space.hpp"

// Kernels take most of the time to compile, so the tests share one copy of each, from this folder.
// One that is missing here is merely compiled wherever it is used. `HOW` is `extern template` to
// declare them, and `template` to compile them.

// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef QCOMM_TEST_HOST_ONLY
#define QCOMM_ON_BOTH(HOW, launch, Count, ...) \
  HOW void launch(const Kokkos::DefaultHostExecutionSpace&, const __VA_ARGS__&, Count);
#else
#define QCOMM_ON_BOTH(HOW, launch, Count, ...)                                          \
  HOW void launch(const Kokkos::DefaultHostExecutionSpace&, const __VA_ARGS__&, Count); \
  HOW void launch(const test::DeviceSpace&, const __VA_ARGS__&, Count);
#endif
#define QCOMM_TILES(HOW, ...) QCOMM_ON_BOTH(HOW, launch_tiles, std::size_t, __VA_ARGS__)
#define QCOMM_TEAMS(HOW, ...) QCOMM_ON_BOTH(HOW, launch_teams, int, __VA_ARGS__)

#define QCOMM_FORMAT(HOW, Add, ...)  \
  QCOMM_TILES(HOW, Add<__VA_ARGS__>) \
  QCOMM_TILES(HOW, DecodeKernel<__VA_ARGS__>)

#define QCOMM_TILE_KERNELS(HOW, T)                                \
  QCOMM_FORMAT(HOW, AddValuesKernel, CastFormat<T, Identity<T>>)  \
  QCOMM_FORMAT(HOW, AddValuesKernel, CastFormat<T, Binary16>)     \
  QCOMM_FORMAT(HOW, AddValuesKernel, CastFormat<T, BrainFloat16>) \
  QCOMM_FORMAT(HOW, AddValuesKernel, BlockFormat<T>)              \
  QCOMM_FORMAT(HOW, AddCodesKernel, QsgdFormat<T>)                \
  QCOMM_TILES(HOW, AddValuesKernel<CastFormat<T, Decoded<T>>>)    \
  QCOMM_TILES(HOW, LargestKernel<T>)                              \
  QCOMM_TILES(HOW, SquaresKernel<T>)

#define QCOMM_BOUNDED_KERNELS(HOW, T)     \
  QCOMM_TILES(HOW, RangeKernel<T>)        \
  QCOMM_TILES(HOW, SquaredErrorKernel<T>) \
  QCOMM_TEAMS(HOW, EncodeBoxes<T>)        \
  QCOMM_TEAMS(HOW, DecodeBoxes<T>)        \
  QCOMM_TEAMS(HOW, AddBoxes<T>)

#define QCOMM_ROW_KERNELS(HOW, T)         \
  QCOMM_TEAMS(HOW, Jobs<ScaleBound<T>>)   \
  QCOMM_TEAMS(HOW, Jobs<QuantizeRows<T>>) \
  QCOMM_TEAMS(HOW, Jobs<RestoreRows<T>>)  \
  QCOMM_TEAMS(HOW, Jobs<ListDistinct<T>>) \
  QCOMM_TEAMS(HOW, Jobs<AddRows<T>>)

#define QCOMM_STAGE_KERNELS(HOW, T)                            \
  QCOMM_FORMAT(HOW, AddValuesKernel, RuleFormat<T, SignRule>)  \
  QCOMM_TILES(HOW, AddScaledKernel<T>)                         \
  QCOMM_TILES(HOW, BlendKernel<T>)                             \
  QCOMM_TILES(HOW, DealTilesKernel<T>)                         \
  QCOMM_TEAMS(HOW, RotateBlocks<T>)                            \
  QCOMM_TEAMS(HOW, Jobs<Convert<T>>)                           \
  QCOMM_TEAMS(HOW, Jobs<CountDigits<T>>)                       \
  QCOMM_TEAMS(HOW, Jobs<DropSmall<T>>)                         \
  QCOMM_TEAMS(HOW, Jobs<ListEntries<ValueBits<T>>>)            \
  QCOMM_TEAMS(HOW, Jobs<ListEntries<DitheredItems<T>>>)        \
  QCOMM_TEAMS(HOW, Jobs<SpreadEntries<T, PlainEntries<T>>>)    \
  QCOMM_TEAMS(HOW, Jobs<SpreadEntries<T, DitheredEntries<T>>>) \
  QCOMM_TEAMS(HOW, Jobs<RowProducts<T>>)                       \
  QCOMM_TEAMS(HOW, Jobs<ColumnProducts<T>>)                    \
  QCOMM_TEAMS(HOW, Jobs<AddSlabs<T>>)                          \
  QCOMM_TEAMS(HOW, Jobs<OuterProducts<T>>)

#define QCOMM_WORD_KERNELS(HOW)       \
  QCOMM_TEAMS(HOW, Jobs<PackWords>)   \
  QCOMM_TEAMS(HOW, Jobs<JoinTiles>)   \
  QCOMM_TEAMS(HOW, Jobs<CopyAndPad>)  \
  QCOMM_TEAMS(HOW, Jobs<UnpackWords>) \
  QCOMM_TEAMS(HOW, Jobs<HashRows>)    \
  QCOMM_TEAMS(HOW, Jobs<SortRun>)
// NOLINTEND(bugprone-macro-parentheses)
