#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/detail/embedding/slices.hpp>
#include <span>
#include <string>

namespace qcomm {

/// An embedding table. Every rank gives the same list of them.
struct Table {
  std::string name{};  ///< For errors. The default is its index.
  /// Ids are below it. With 0 the table has no ids: its owner gives the rows for every rank's
  /// batch, in rank order, as to an all-to-all.
  std::size_t rows = 0;
  std::size_t width = 0;
  std::optional<int> owner{};  ///< The default deals the tables to the ranks in turn.
};

/// One table's buffers for one batch. Each member takes a vector, span or row-major View in the
/// memory of `Space`, and keeps its address and length like a span: set it again after a resize.
template <class T = float, class Space = Kokkos::DefaultHostExecutionSpace>
struct Lookup {
  detail::Slice<const T, Space> weights{};  ///< The whole table. Read only on its owner.
  detail::IntegerSlice<Space> ids{};        ///< This rank's, of 32 or 64 bits.
  /// To pool: output row b is the sum for the ids from `offsets[b]` to before `offsets[b + 1]`.
  detail::IntegerSlice<Space> offsets{};
  detail::Slice<T, Space> output{};  ///< A row for each id, or for each bag.
  detail::Slice<T, Space> bounds{};  ///< Optional. Gets the error bound of each output row.
  /// Optional, in place of the tracked ones: for each row of `weights`, how many times one rank's
  /// batch is expected to use it. Read only on the owner.
  detail::Slice<const T, Space> frequencies{};
};

/// The gradient of one table, added over all ranks, in the execution space's memory.
template <class T>
struct RowGradients {
  std::span<const std::int64_t> ids;  ///< Distinct and rising. None for a table without ids.
  std::span<const T> rows;            ///< For each id, or else for each row of `Lookup::weights`.
};

/// What this rank has sent for one table.
struct TableStats {
  struct Traffic {
    std::uint64_t rows = 0;        ///< What a plain all-to-all would have sent.
    std::uint64_t rows_sent = 0;   ///< What was left without repeats.
    std::uint64_t raw_bytes = 0;   ///< Of `rows`.
    std::uint64_t wire_bytes = 0;  ///< With ids, indices and headers.
    double bound = 0;              ///< The loosest in the latest call, in the values' units.
  };

  Traffic forward;
  Traffic backward;
};

}  // namespace qcomm
