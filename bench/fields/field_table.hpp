#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "fields/field.hpp"
#include "support/report.hpp"

namespace bench {

struct FieldRow {
  const Field* field;
  std::vector<std::optional<double>> figures;
};

/// The ordinary fields, their geometric mean, and then the others.
inline void print_with_mean(Report report, const std::vector<FieldRow>& rows) {
  std::vector<std::optional<double>> mean;
  double count = 0;
  for (const auto& [field, figures] : rows) {
    if (field->fill || field->is_apart) continue;
    report.add(field->name, figures);
    mean.resize(figures.size(), 0.0);
    ++count;
    for (std::size_t i = 0; i < mean.size(); ++i) {
      const std::optional<double> figure = figures[i];
      std::optional<double>& sum = mean[i];
      sum = sum && figure ? std::optional{*sum + std::log(*figure)} : std::nullopt;
    }
  }
  for (std::optional<double>& figure : mean) {
    if (figure) figure = std::exp(*figure / count);
  }
  if (count > 0) report.add("geometric-mean", mean);
  for (const auto& [field, figures] : rows) {
    if (field->fill || field->is_apart) report.add(field->name, figures);
  }
}

}  // namespace bench
