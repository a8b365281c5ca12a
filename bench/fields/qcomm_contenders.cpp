// The only file of this benchmark that includes the library, and so the only slow one to compile.

#include <limits>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <stdexcept>

#include "fields/contenders.hpp"

namespace bench {
namespace {

qcomm::ErrorBounded compressor_for(const Field& field, double bound, const std::string& effort) {
  const std::optional<qcomm::Effort> chosen = raw::parse_effort(effort);
  if (!chosen)
    throw std::invalid_argument("the effort is '" + effort +
                                "'; it must be fast, compact or smallest");
  return {.relative = bound, .effort = *chosen, .fill = field.fill};
}

}  // namespace

Coder qcomm_coder(const Field& field, double bound, const std::string& effort) {
  const qcomm::ErrorBounded compressor = compressor_for(field, bound, effort);
  const auto stream = std::make_shared<std::vector<std::byte>>();
  const auto compress = [compressor, shape = raw::shape_of(field.extents)](const auto& values) {
    return qcomm::compress(compressor, values, shape);
  };
  const auto decompress = [=](auto& values) { qcomm::decompress(compressor, *stream, values); };
  return {[=, &field] { return (*stream = std::visit(compress, field.values)).size(); },
          [=](raw::Values& restored) { std::visit(decompress, restored); },
          [=, &field](std::size_t index, raw::Values& restored) {
            const qcomm::Shape plane{1, field.extents.at(1), field.extents.at(2)};
            std::visit(
                [&](auto& values) {
                  qcomm::decompress_box(compressor, *stream, {index, 0, 0}, plane, values);
                },
                restored);
          }};
}

BoundedSum bounded_sum(const Field& field, double bound, const std::string& effort) {
  using Allreduce =
      qcomm::Allreduce<qcomm::ErrorBounded, qcomm::ScatterReduce, qcomm::MpiTransport>;
  constexpr double none = std::numeric_limits<double>::quiet_NaN();
  const auto allreduce =
      std::make_shared<Allreduce>(compressor_for(field, bound, effort), qcomm::ScatterReduce{},
                                  qcomm::MpiTransport{MPI_COMM_WORLD});
  const auto reported = std::make_shared<double>(none);
  const qcomm::CallOptions options{.shape = raw::shape_of(field.extents)};
  const auto sum = [=](std::span<const float>, std::span<float> values) {
    *reported = allreduce->sum(values, options).bound.value_or(double{none});
  };
  const auto usage = [allreduce] {
    const qcomm::Stats stats = allreduce->stats();
    return Usage{static_cast<double>(stats.wire_bytes), static_cast<double>(stats.scratch_bytes)};
  };
  return {{effort, sum, usage, allreduce->describe()}, reported};
}

}  // namespace bench
