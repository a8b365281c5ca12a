#pragma once

#include <cstring>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/engine/agreement.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <span>

// A compressor's summary travels in the proposal. For one without a summary these do the plain
// thing.

namespace qcomm::detail {

template <class C>
typename C::Summary read_summary(const Proposal& proposal) {
  typename C::Summary summary;
  std::memcpy(static_cast<void*>(&summary), proposal.summary.data(), sizeof summary);
  return summary;
}

template <class Summary>
void write_summary(const Summary& summary, Proposal& proposal) {
  std::memcpy(proposal.summary.data(), &summary, sizeof summary);
}

template <class C, class T, class Space>
void summarize(const C& compressor, Workspace<Space>& work, std::span<const T> values,
               Proposal& proposal) {
  if constexpr (SummarizingCompressor<C, T>) {
    write_summary(compressor.summarize(work.space, values, work.summary_scratch()), proposal);
  }
}

template <class T, class C>
void merge_summaries(const C& compressor, Proposal& into, const Proposal& from) {
  if constexpr (SummarizingCompressor<C, T>) {
    write_summary(compressor.merge(read_summary<C>(into), read_summary<C>(from)), into);
  }
}

template <class T, class C>
auto make_codec(const C& compressor, const Call& call, const Proposal& proposal) {
  if constexpr (SummarizingCompressor<C, T>) {
    return compressor.template codec<T>(call, read_summary<C>(proposal));
  } else {
    return compressor.template codec<T>(call);
  }
}

}  // namespace qcomm::detail
