#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/shape.hpp>
#include <qcomm/planning/hardware.hpp>
#include <string>

namespace qcomm {

/// Asks `Planner::choose` for the fastest stack within the limits that are given. At least one must
/// be, and a limit of 0 allows no loss.
struct Fastest {
  std::optional<double> error{};  ///< The RMS error of the sample's sum, divided by its RMS value.
  std::optional<double> absolute{};  ///< The largest error of any value, guaranteed for any data.
};

/// Asks `Planner::choose` for the stack with the least RMS error that reaches a compression ratio.
struct LeastError {
  double ratio = 0;  ///< The least raw bytes for each byte sent. It must be 1 or more.
};

/// Asks `Planner::choose` for the loosest absolute error bound whose result a callback accepts.
template <class Passes>
struct Loosest {
  /// `passes(exact, result)` gets two spans in host memory: the exact sum of the samples, and the
  /// compressed one. For a copy they are this rank's sample and what is restored of it. It must be
  /// true on every rank. A tighter bound should pass where a looser one does.
  Passes passes;
};

/// Deduces the callback's type in `Loosest{passes}`.
template <class Passes>
Loosest(Passes) -> Loosest<Passes>;

/// Describes the calls that are planned for. It must be the same on every rank.
struct PlanOptions {
  std::size_t count = 0;  ///< The number of values in each call. With 0 it is that of the sample.
  Shape shape{};  ///< The sample's shape. If it is given, later calls should give theirs too.
  /// With `Operation::copy` the plan is for streams, and for calls that only move values. Each
  /// rank's sample is then judged as a stream restores it, and the answer names no reducer. On a
  /// single rank, the fewest bytes count in place of the shortest time.
  Operation operation = Operation::sum;
};

/// A stack, and what the sample and the model say of it. It is the same on every rank.
struct Choice {
  std::string stack;              ///< For `AnyAllreduce` or `AnyCompressor`, now or in a later run.
  std::string reason;             ///< What was asked for, measured and predicted, as text.
  double error = 0;               ///< The relative RMS error on the sample, as in `Fastest`.
  double ratio = 1;               ///< The raw bytes divided by the bytes sent, on the sample.
  std::optional<double> bound{};  ///< The largest error of a value, where the stack guarantees one.
  Prediction prediction{};        ///< The predicted time of one call.
};

}  // namespace qcomm
