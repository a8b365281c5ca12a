#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "clicks.hpp"

namespace dlrm {

struct Score {
  double log_loss;
  /// The chance that a click is ranked above a sample without one. NaN unless there are both.
  double auc;
};

inline Score score_of(std::span<const Sample> samples, std::span<const float> log_odds) {
  double loss = 0;
  std::vector<float> clicked;
  std::vector<float> ignored;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double against = samples[i].clicked ? -log_odds[i] : log_odds[i];
    loss += std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against)));
    (samples[i].clicked ? clicked : ignored).push_back(log_odds[i]);
  }
  if (std::isnan(loss)) return {loss, loss};

  std::ranges::sort(ignored);
  double wins = 0;
  for (const float value : clicked) {
    const auto ties = std::ranges::equal_range(ignored, value);
    wins += static_cast<double>(ties.begin() - ignored.begin());
    wins += static_cast<double>(ties.size()) / 2;
  }
  return {.log_loss = loss / static_cast<double>(samples.size()),
          .auc = wins / static_cast<double>(clicked.size() * ignored.size())};
}

}  // namespace dlrm
