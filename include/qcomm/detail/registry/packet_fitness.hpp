#pragma once

#include <qcomm/adaptors/error_feedback.hpp>
#include <qcomm/adaptors/hadamard.hpp>
#include <qcomm/adaptors/quantized.hpp>
#include <qcomm/compressors/top_k.hpp>

// Detects from a stack's type that it cannot work under `Deadline`. These checks cannot see through
// a user's own adaptor, in which case the first call rejects the stack instead.
namespace qcomm::detail {

template <class C>
struct LastOf {
  using Type = C;
};

template <class C>
struct LastOf<Hadamard<C>> : LastOf<C> {};

template <class C>
struct LastOf<ErrorFeedback<C>> : LastOf<C> {};

template <class S, class Q>
struct LastOf<Quantized<S, Q>> : LastOf<SparseValues<Q>> {};

template <class S, class Q>
  requires EncodesPositions<S, Q>
struct LastOf<Quantized<S, Q>> : LastOf<Q> {};

template <>
struct LastOf<TopK> : LastOf<SparseValues<Uncompressed>> {};

template <class C, class T>
concept NeedsSummary = SummarizingCompressor<typename LastOf<C>::Type, T>;

template <class C, class T>
concept VariesInRate = requires(const typename LastOf<C>::Type& last) {
  requires !FixedRateCodec<decltype(last.template codec<T>(Call{}))>;
};

}  // namespace qcomm::detail
