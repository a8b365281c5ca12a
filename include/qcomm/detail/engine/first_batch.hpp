#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <qcomm/detail/engine/fold.hpp>
#include <qcomm/detail/protocols/pipeline.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>

// A medium call, which is too large for a `SmallCall`, can still save an exchange: each rank
// attaches to its proposal for a peer the messages that the pipeline's first batch has for that
// peer.

namespace qcomm::detail {

/// Encodes the first batch and attaches it to the next `Record`. Returns false if it does not fit.
/// The batch must not write to the output.
template <class Record>
bool attach_first_batch(Pipeline& pipeline, Fold& fold, const Plan& plan, const Chunks& chunks,
                        Payload& payload, Link& link) {
  const std::size_t room = attachment_room(link.size());
  if (link.size() > direct_ranks || chunks.per_shard() != 1 ||
      payload.max_bytes(chunks.length()) > room)
    return false;
  const std::span<const Send> sends = pipeline.prepare_first_batch(plan, chunks, payload, link);
  std::array<std::size_t, direct_ranks> totals{};
  for (const Send& send : sends) {
    std::size_t& total = totals.at(static_cast<std::size_t>(send.peer));
    total += send.bytes.size();
    if (total > room) return false;
  }
  for (const Send& send : sends)
    copy_bytes(send.bytes, fold.attach_for<Record>(link, send.peer, send.bytes.size()).data());
  return true;
}

/// Once all ranks have attached their first batch, puts what has arrived in the pipeline's slots.
inline void receive_first_batch(const Pipeline& pipeline, const Fold& fold) {
  std::array<std::size_t, direct_ranks> taken{};
  for (const Receive& receive : pipeline.first_receives()) {
    std::size_t& done = taken.at(static_cast<std::size_t>(receive.peer));
    copy_bytes(fold.attached_by(receive.peer).subspan(done, receive.bytes.size()),
               receive.bytes.data());
    done += receive.bytes.size();
  }
}

}  // namespace qcomm::detail
