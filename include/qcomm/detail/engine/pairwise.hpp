#pragma once

#include <algorithm>
#include <qcomm/detail/engine/engine.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <qcomm/detail/util/pod_vector.hpp>

namespace qcomm::detail {

/// Narrows a buffer to the stretch that each rank's count and displacement give, as in
/// `MPI_Alltoallv`. Those of an output must not overlap.
template <class = void>  // So that only its callers compile it.
void cut_at_displacements(FlatBuffer& buffer, const Counts& counts, const Counts& displacements,
                          bool is_output) {
  const char* const name = is_output ? "output" : "input";
  if (buffer.is_list || !buffer.whole.arrangement.is_row_major()) {
    throw InvalidArgument(text("with displacements, the ", name,
                               " must be one buffer in row-major order, without gaps"));
  }
  if (displacements.size() != counts.size()) {
    throw InvalidArgument(text("the ", name, " has ", counts.size(), " counts, but ",
                               displacements.size(), " displacements"));
  }
  const RawTensor whole = std::exchange(buffer.whole, {});
  buffer.is_cut = true;
  const auto list = [&] {
    buffer.tensors.clear();
    buffer.whole.count = 0;
    for (std::size_t rank = 0; rank < counts.size(); ++rank) {
      const std::size_t count = counts[rank];
      if (count == 0) continue;  // As in MPI, its displacement is never used.
      const std::size_t first = displacements.read(rank, "displacement");
      if (count > whole.count || first > whole.count - count) {
        throw InvalidArgument(text("the part for rank ", rank, " has ", count, " values from ",
                                   first, " on, but the ", name, " has ", whole.count));
      }
      buffer.tensors.push_back(
          {static_cast<std::byte*>(whole.data) + first * buffer.element_bytes(), count, {}, {}, 0});
      buffer.whole.count += count;
    }
  };
  list();
  if (!is_output) return;
  std::sort(buffer.tensors.begin(), buffer.tensors.end(),
            [](const RawTensor& a, const RawTensor& b) { return a.data < b.data; });
  for (std::size_t t = 1; t < buffer.tensors.size(); ++t) {
    const RawTensor& before = buffer.tensors[t - 1];
    if (static_cast<std::byte*>(before.data) + before.count * buffer.element_bytes() >
        buffer.tensors[t].data)
      throw InvalidArgument("the displacements make parts of the output overlap");
  }
  list();
}

/// Lists an all-to-all's parts, one for each route of a `plan_pairwise`. Both sides label a part
/// with its receiver.
inline void list_pairwise(const Plan& plan, const Split& sent, const Split& received,
                          PodVector<Part>& parts) {
  parts.clear();
  for (const Route& route : plan.routes) {
    const int peer = route.parent;
    parts.push_back(route.merges ? Part{sent.count(peer), sent.start(peer), 0, peer}
                                 : Part{received.count(peer), 0, received.start(peer), plan.rank});
  }
}

/// Collective. Finds a sender and a receiver that disagree on a count, and throws on every rank.
[[noreturn]] __attribute__((cold)) inline void explain_imbalance(Engine& engine, Link& link,
                                                                 const Job& job) {
  std::string difference;
  engine.communicate([&] { difference = engine.memory().counts.find_difference(link, job.pairs); });
  try {
    engine.agree(link, job.signature, difference);
  } catch (const InvalidArgument& error) {
    throw Mismatch(text("ranks must agree on their counts, but on ", error.what()));
  }
  throw Mismatch("ranks must agree on their counts");
}

}  // namespace qcomm::detail
