#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/planning/detail/costs.hpp>
#include <qcomm/planning/detail/model.hpp>
#include <string_view>

namespace qcomm {

/// Predicts the time of one call with a stack, written as for `AnyAllreduce`. It sends
/// nothing. It throws `InvalidArgument` for an unusable stack, a number out of range, a compressor
/// whose speed `hardware` does not give, or a ratio that depends on the data and is not in
/// `workload`.
inline Prediction predict(const Hardware& hardware, std::string_view stack, Workload workload) {
  detail::validate(hardware, workload);
  const auto [compressor, reducer] = detail::parse_stack(stack);
  const int depth = reducer.kind == detail::ChosenReducer::Kind::ring
                        ? hardware.ranks - 1
                        : static_cast<int>(std::ceil(std::log2(hardware.ranks)));
  compressor.validate({.operation = workload.operation,
                       .ranks = hardware.ranks,
                       .depth = workload.operation == Operation::copy ? 0 : depth});
  if (!workload.ratio) workload.ratio = detail::fixed_ratio(compressor, workload.value_bytes);
  if (!workload.ratio) {
    throw InvalidArgument(detail::text(
        "the ratio of ", compressor.describe(),
        " depends on the data; give Workload::ratio, or have Planner::assess measure it"));
  }
  return detail::prediction(
      hardware, {detail::speed_of(hardware, compressor), detail::can_attach(compressor)},
      detail::speed_of(hardware, {}), reducer, workload);
}

}  // namespace qcomm
