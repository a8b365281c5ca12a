#pragma once

#include <cstring>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/engine/agreement.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <span>

// A compressor's summary rides in the ballot. For one without a summary these do the plain thing.

namespace qcomm::detail {

template <class C>
typename C::Summary read_summary(const Ballot& ballot) {
  typename C::Summary summary;
  std::memcpy(static_cast<void*>(&summary), ballot.summary.data(), sizeof summary);
  return summary;
}

template <class Summary>
void write_summary(const Summary& summary, Ballot& ballot) {
  std::memcpy(ballot.summary.data(), &summary, sizeof summary);
}

template <class C, class T, class Space>
void summarize(const C& compressor, Workspace<Space>& work, std::span<const T> values,
               Ballot& ballot) {
  if constexpr (SummarizingCompressor<C, T>) {
    write_summary(compressor.summarize(work.space, values, work.summary_scratch()), ballot);
  }
}

template <class T, class C>
void merge_summaries(const C& compressor, Ballot& into, const Ballot& from) {
  if constexpr (SummarizingCompressor<C, T>) {
    write_summary(compressor.merge(read_summary<C>(into), read_summary<C>(from)), into);
  }
}

template <class T, class C>
auto make_codec(const C& compressor, const Call& call, const Ballot& ballot) {
  if constexpr (SummarizingCompressor<C, T>) {
    return compressor.template codec<T>(call, read_summary<C>(ballot));
  } else {
    return compressor.template codec<T>(call);
  }
}

}  // namespace qcomm::detail
