#pragma once

#include <qcomm/compressors/adaptive_quantizer.hpp>
#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/global_qsgd.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/lossless.hpp>
#include <qcomm/compressors/low_rank.hpp>
#include <qcomm/compressors/n_of_m.hpp>
#include <qcomm/compressors/signs.hpp>
#include <qcomm/compressors/sparse_qsgd.hpp>
#include <qcomm/core/version.hpp>
#include <qcomm/detail/codecs/rows/ids.hpp>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/exec/blend.hpp>
#include <qcomm/detail/exec/tiles/fixed_point.hpp>
#include <qcomm/detail/registry/packet_fitness.hpp>
#include <qcomm/streams/detail/stream_coder.hpp>

// The templates that the library qcomm::compiled holds. A program that links it gets this file from
// qcomm.hpp, which tells its compiler to leave them out. What is not listed here, such as a user's
// own compressor, is compiled where it is used, as without the library.
//
// In each list, `HOW` is `template` to compile it and `extern template` to declare it. `T` is the
// element type, and `S` the execution space.

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QCOMM_TABLE(HOW, T, S, ...) HOW const CompressorTable<T, S>& table_of<T, S, __VA_ARGS__>();
#define QCOMM_TILES(HOW, S, ...) HOW void launch_tiles(const S&, const __VA_ARGS__&, std::size_t);
#define QCOMM_TEAMS(HOW, S, ...) HOW void launch_teams(const S&, const __VA_ARGS__&, int);
#define QCOMM_FORMAT(HOW, S, Add, ...)  \
  QCOMM_TILES(HOW, S, Add<__VA_ARGS__>) \
  QCOMM_TILES(HOW, S, DecodeKernel<__VA_ARGS__>)

#define QCOMM_ENGINE(HOW, T, S)                                                           \
  HOW Outcome call_directly(Engine&, const Binding<T, S>&, const Action&, const Operand&, \
                            const Operand&);                                              \
  HOW Outcome call_on_copy(Engine&, const Binding<T, S>&, const Action&, const Operand&,  \
                           const Operand&);                                               \
  HOW std::shared_ptr<Task> start_call(Engine&, const Binding<T, S>&, const Action&,      \
                                       const Operand&, const Operand&, bool, bool);       \
  HOW void check_stages(PipelineCall<T, S>&, Proposal&);                                  \
  HOW std::optional<double> run_stages(PipelineCall<T, S>&, const Proposal&);             \
  HOW class StreamCoder<T, S>;                                                            \
  QCOMM_TEAMS(HOW, S, Jobs<Convert<T>>)                                                   \
  QCOMM_TEAMS(HOW, S, Jobs<Rearrange<T>>)                                                 \
  QCOMM_TILES(HOW, S, AddScaledKernel<T>)                                                 \
  QCOMM_TILES(HOW, S, BlendKernel<T>)                                                     \
  QCOMM_TILES(HOW, S, DealTilesKernel<T>)                                                 \
  QCOMM_TILES(HOW, S, ToFixedPointKernel<T>)                                              \
  QCOMM_TILES(HOW, S, FromFixedPointKernel<T>)                                            \
  QCOMM_TILES(HOW, S, LargestKernel<T>)                                                   \
  QCOMM_TILES(HOW, S, SquaresKernel<T>)

#define QCOMM_FIXED_RATE(HOW, T, S)                                  \
  QCOMM_TABLE(HOW, T, S, AdaptiveQuantizer)                          \
  QCOMM_TABLE(HOW, T, S, NOfM)                                       \
  QCOMM_TILES(HOW, S, RotateAndAdd<T>)                               \
  QCOMM_TILES(HOW, S, QuantizeRotated<T>)                            \
  QCOMM_TILES(HOW, S, DecodeRotated<T>)                              \
  QCOMM_TEAMS(HOW, S, OneJob<KeepOfGroups<T>>)                       \
  QCOMM_TEAMS(HOW, S, OneJob<SpreadOfGroups<T>>)                     \
  QCOMM_TABLE(HOW, T, S, Uncompressed)                               \
  QCOMM_TABLE(HOW, T, S, Fp32)                                       \
  QCOMM_TABLE(HOW, T, S, Fp16)                                       \
  QCOMM_TABLE(HOW, T, S, Bf16)                                       \
  QCOMM_TABLE(HOW, T, S, BlockQuantizer)                             \
  QCOMM_TABLE(HOW, T, S, GlobalQsgd)                                 \
  QCOMM_TABLE(HOW, T, S, Signs)                                      \
  QCOMM_FORMAT(HOW, S, AddValuesKernel, CastFormat<T, Identity<T>>)  \
  QCOMM_FORMAT(HOW, S, AddValuesKernel, CastFormat<T, Binary16>)     \
  QCOMM_FORMAT(HOW, S, AddValuesKernel, CastFormat<T, BrainFloat16>) \
  QCOMM_FORMAT(HOW, S, AddValuesKernel, BlockFormat<T>)              \
  QCOMM_FORMAT(HOW, S, AddCodesKernel, QsgdFormat<T>)                \
  QCOMM_FORMAT(HOW, S, AddValuesKernel, RuleFormat<T, SignRule>)     \
  QCOMM_TILES(HOW, S, AddValuesKernel<CastFormat<T, Decoded<T>>>)

#define QCOMM_BOUNDED(HOW, T, S)             \
  QCOMM_TABLE(HOW, T, S, ErrorBounded)       \
  QCOMM_TABLE(HOW, T, S, Lossless)           \
  QCOMM_TEAMS(HOW, S, EncodeExactly<T>)      \
  QCOMM_TEAMS(HOW, S, DecodeExactly<T>)      \
  QCOMM_TILES(HOW, S, RangeKernel<T>)        \
  QCOMM_TILES(HOW, S, SquaredErrorKernel<T>) \
  QCOMM_TILES(HOW, S, ChangedKernel<T>)      \
  QCOMM_TEAMS(HOW, S, EncodeBoxes<T>)        \
  QCOMM_TEAMS(HOW, S, DecodeBoxes<T>)        \
  QCOMM_TEAMS(HOW, S, EncodeCubes<T>)        \
  QCOMM_TEAMS(HOW, S, DecodeCubes<T>)        \
  QCOMM_TEAMS(HOW, S, AddBoxes<T>)

#define QCOMM_ROWS(HOW, T, S)                \
  QCOMM_TABLE(HOW, T, S, FrequencyAware)     \
  QCOMM_TEAMS(HOW, S, Jobs<ScaleBound<T>>)   \
  QCOMM_TEAMS(HOW, S, Jobs<QuantizeRows<T>>) \
  QCOMM_TEAMS(HOW, S, Jobs<RestoreRows<T>>)  \
  QCOMM_TEAMS(HOW, S, Jobs<ListDistinct<T>>) \
  QCOMM_TEAMS(HOW, S, Jobs<AddRows<T>>)

#define QCOMM_STAGED(HOW, T, S)                                                                  \
  QCOMM_TABLE(HOW, T, S, SparseQsgd)                                                             \
  QCOMM_TABLE(HOW, T, S, TopK)                                                                   \
  QCOMM_TABLE(HOW, T, S, LowRank)                                                                \
  QCOMM_TABLE(HOW, T, S, SparseValues<Uncompressed>)                                             \
  QCOMM_TABLE(HOW, T, S, SparseValues<Fp16>)                                                     \
  QCOMM_TABLE(HOW, T, S, SparseValues<Bf16>)                                                     \
  QCOMM_TABLE(HOW, T, S, SparseValues<BlockQuantizer>)                                           \
  QCOMM_TABLE(HOW, T, S, SparseValues<Signs>)                                                    \
  HOW void keep_largest(Launcher<S>&, std::span<T>, T*, std::size_t, const SelectionMemory<T>&); \
  QCOMM_TEAMS(HOW, S, RotateBlocks<T>)                                                           \
  QCOMM_TEAMS(HOW, S, OneJob<PackRuns<ValueBits<T>>>)                                            \
  QCOMM_TEAMS(HOW, S, OneJob<SpreadRuns<T, PlainEntries<T>>>)

// These do not depend on the element type.
#define QCOMM_WORDS(HOW, S)                 \
  QCOMM_TEAMS(HOW, S, OneJob<ChooseWidths>) \
  QCOMM_TEAMS(HOW, S, Jobs<PackWords>)      \
  QCOMM_TEAMS(HOW, S, Jobs<JoinTiles>)      \
  QCOMM_TEAMS(HOW, S, OneJob<JoinRuns>)     \
  QCOMM_TEAMS(HOW, S, Jobs<UnpackWords>)    \
  QCOMM_TEAMS(HOW, S, Jobs<HashRows>)       \
  QCOMM_TEAMS(HOW, S, Jobs<SortRun>)

// It needs any_compressor.hpp, which declares it for itself.
#define QCOMM_ANY(HOW, T, S) HOW CompressorView<T, S> view_of_any<T, S>(const AnyCompressor&);

// These depend on neither the element type nor the space.
#define QCOMM_SETUP(HOW)                                                      \
  HOW Engine::Engine(int, int, std::string, std::shared_ptr<TransportUsers>); \
  HOW Isa choose_isa(const char*);                                            \
  HOW void Job::lay_out_whole();                                              \
  HOW void Plan::add_trees(const ScheduleView&, Shard, Flow);

// It needs detail/registry/reducers.hpp, which declares it for itself.
#define QCOMM_CHOSEN_REDUCER(HOW)                                          \
  HOW ChosenStack parse_stack(std::string_view);                           \
  HOW std::string ChosenReducer::describe() const;                         \
  HOW ChosenReducer ChosenReducer::place(int, std::span<const int>) const; \
  HOW std::shared_ptr<const Levels> make_levels(const ChosenReducer&, int, int);

#define QCOMM_FOR_BOTH_TYPES(LIST, HOW, S) LIST(HOW, float, S) LIST(HOW, double, S)

#define QCOMM_ALL_BUT_ANY(HOW, S)                \
  QCOMM_FOR_BOTH_TYPES(QCOMM_ENGINE, HOW, S)     \
  QCOMM_FOR_BOTH_TYPES(QCOMM_FIXED_RATE, HOW, S) \
  QCOMM_FOR_BOTH_TYPES(QCOMM_BOUNDED, HOW, S)    \
  QCOMM_FOR_BOTH_TYPES(QCOMM_ROWS, HOW, S)       \
  QCOMM_FOR_BOTH_TYPES(QCOMM_STAGED, HOW, S)     \
  QCOMM_WORDS(HOW, S)

// Expands `MACRO(arguments..., S)` for Kokkos's default spaces.
#ifdef QCOMM_GPU
#define QCOMM_FOR_SPACES(MACRO, ...) \
  MACRO(__VA_ARGS__, Kokkos::DefaultHostExecutionSpace) MACRO(__VA_ARGS__, GpuSpace)
#else
#define QCOMM_FOR_SPACES(MACRO, ...) MACRO(__VA_ARGS__, Kokkos::DefaultHostExecutionSpace)
#endif
// NOLINTEND(bugprone-macro-parentheses)

namespace qcomm::detail {
QCOMM_FOR_SPACES(QCOMM_ALL_BUT_ANY, extern template)
QCOMM_SETUP(extern template)

/// The library defines this only for the versions and the sizes of types that it was built with. A
/// program with another Kokkos, or with a flag such as `-D_GLIBCXX_DEBUG`, then fails to link,
/// where it would otherwise corrupt memory.
template <int kokkos = KOKKOS_VERSION, int version = QCOMM_VERSION,
          std::size_t engine = sizeof(Engine), class Space = Kokkos::DefaultExecutionSpace>
bool library_was_built_alike() noexcept;
template <>
bool library_was_built_alike<>() noexcept;
inline const bool is_built_alike = library_was_built_alike();
}  // namespace qcomm::detail
