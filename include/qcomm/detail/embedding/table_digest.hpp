#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <qcomm/detail/embedding/table_set.hpp>
#include <qcomm/detail/engine/engine.hpp>

namespace qcomm::detail {

/// What an exchange adds to the proposal: whether all ranks have the same tables, and their bounds.
struct TableDigest {
  std::uint64_t fingerprint = 0;
  std::uint32_t tables = 0;
  std::uint32_t differs = 0;
  MeanBound bound{};

  static Proposal proposal_for(const TableSet& tables, const MeanBound& bound) {
    Proposal proposal;
    write_summary(
        TableDigest{tables.fingerprint(), static_cast<std::uint32_t>(tables.size()), 0, bound},
        proposal.summary);
    return proposal;
  }
};

inline constexpr auto merge_digests = [](SummaryBytes& into, const SummaryBytes& from) {
  auto a = read_summary<TableDigest>(into);
  const auto b = read_summary<TableDigest>(from);
  a.differs |= b.differs | (a.fingerprint != b.fingerprint ? 1 : 0);
  a.tables = std::max(a.tables, b.tables);
  a.bound += b.bound;
  write_summary(a, into);
};

/// If the ranks' tables differ, compares them one by one, so that the error names the first.
inline void require_same_tables(Engine& engine, Link& link, const TableSet& tables,
                                const Proposal& merged) {
  const auto digest = read_summary<TableDigest>(merged.summary);
  if (digest.differs == 0) return;
  for (std::size_t t = 0; t < digest.tables; ++t) {
    const StackName table{tables.describe(t)};
    engine.agree(link, {.stack = &table, .action = "an exchange"});
  }
  throw Mismatch("ranks must have the same tables");
}

}  // namespace qcomm::detail
