#pragma once

#include <vector>

#include "support/runs.hpp"

// What a stack may do to given inputs, worked out from the algorithms and the reducer's public
// tree. No codec is called.

namespace qcomm::test {

/// Holds the square of any double on x86-64 and on 64-bit Arm Linux.
using Wide = long double;

/// For one element of a result.
struct Prediction {
  Wide exact = 0;
  Wide worst = 0;     ///< No error is larger.
  Wide variance = 0;  ///< The expected squared error is no larger.
};

/// For finite inputs within the range of the wire format. T is float or double.
template <class T>
std::vector<Prediction> predict(const Stack& stack, const Step<T>& step);

/// The absolute error that an `absolute` or `relative` bound allows on these inputs.
template <class T>
Wide allowed_error(const ErrorBounded& bounded, const Buffers<T>& inputs);

/// The largest error of one encoding, of any of these finite values, by a collective that only
/// moves them. A bound must be `absolute` or `relative`.
template <class T>
Wide worst_move(const AnyCompressor& compressor, const Buffers<T>& inputs);

/// The max or L2 norm of all ranks' values together.
template <class T>
Wide global_norm(const Buffers<T>& inputs, Norm norm);

/// The most additions between an input and the result, if operands are paired well.
int addition_depth(const AnyReducer& reducer, int ranks);

/// Whether Global-QSGD's codes are too short for these ranks.
bool must_refuse(const Stack& stack, int ranks);

/// Whether a value of this magnitude becomes Inf on the wire.
bool overflows_wire(const AnyCompressor& compressor, double magnitude);

}  // namespace qcomm::test
