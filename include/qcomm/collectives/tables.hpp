#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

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
  std::string name{};  ///< Names it in error messages. The default is its index.
  /// The number of rows, which all ids must be below. With 0 the table has no ids: its owner gives
  /// the rows for every rank's batch, in rank order, as in an all-to-all.
  std::size_t rows = 0;
  std::size_t width = 0;  ///< The number of values in a row.
  /// The rank that holds it. By default, tables go to the ranks in turn.
  std::optional<int> owner{};
};

/// One table's buffers for one batch. Each member takes a vector, span or contiguous View in the
/// memory of `Space`, and keeps its address and length like a span: set it again after a resize.
template <class T = float, class Space = Kokkos::DefaultHostExecutionSpace>
struct Lookup {
  detail::Slice<const T, Space> weights{};  ///< The whole table. Read only on its owner.
  detail::IntegerSlice<Space> ids{};  ///< The rows that this rank wants, as 32- or 64-bit integers.
  /// Optional, for pooling: output row b is then the sum of the rows for the ids from `offsets[b]`
  /// to before `offsets[b + 1]`.
  detail::IntegerSlice<Space> offsets{};
  detail::Slice<T, Space> output{};  ///< Receives a row for each id, or for each pooled sum.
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
  /// The totals for one direction.
  struct Traffic {
    std::uint64_t rows = 0;        ///< The rows that a plain all-to-all would have sent.
    std::uint64_t rows_sent = 0;   ///< The rows that were sent, once repeats were removed.
    std::uint64_t raw_bytes = 0;   ///< The uncompressed size of `rows`.
    std::uint64_t wire_bytes = 0;  ///< The bytes sent, with ids, indices and headers.
    double bound = 0;              ///< The latest call's loosest error bound, in the values' units.
  };

  Traffic forward;   ///< The rows that it sent in `forward` calls.
  Traffic backward;  ///< The gradients that it sent in `backward` calls.
};

}  // namespace qcomm
