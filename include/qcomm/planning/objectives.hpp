#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <qcomm/planning/hardware.hpp>
#include <string>

namespace qcomm {

/// The fastest stack within the limits that are given; at least one must be. 0 allows no loss.
struct Fastest {
  std::optional<double> error{};     ///< The RMS error of the sample's sum, over its RMS value.
  std::optional<double> absolute{};  ///< The largest error of any value, guaranteed for any data.
};

/// The stack with the least RMS error that sends so many times fewer bytes.
struct LeastError {
  double ratio = 0;
};

/// The loosest absolute bound for which `passes(exact, result)` is true on every rank. Both are
/// spans of the sample's sum, on the host. A tighter bound should pass where a looser one does.
template <class Passes>
struct Loosest {
  Passes passes;
};

template <class Passes>
Loosest(Passes) -> Loosest<Passes>;

/// The calls that are planned for. It must be the same on every rank.
struct PlanOptions {
  std::size_t count = 0;  ///< Their length, if it is not the sample's.
  Shape shape{};          ///< The sample's. Later calls should then give theirs.
};

/// A stack, and what the sample and the model say of it. It is the same on every rank.
struct Choice {
  std::string stack;  ///< For `AnyAllreduce`, now or in a later run.
  std::string reason;
  double error = 0;               ///< On the sample, as in `Fastest`.
  double ratio = 1;               ///< On the sample: raw bytes over those sent.
  std::optional<double> bound{};  ///< The largest error of a value, where the stack guarantees one.
  Prediction prediction{};
};

}  // namespace qcomm
