#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <qcomm/core/random.hpp>
#include <qcomm/planning/detail/costs.hpp>
#include <qcomm/planning/detail/model.hpp>
#include <qcomm/planning/detail/rank_group.hpp>
#include <string>
#include <vector>

namespace qcomm::detail {

/// Fits the model to a few real allreduces of each compressor: tiny ones, some in the cache, and
/// some on memory that has not been touched for a while. Calls run back to back, so a link that
/// allows bursts shows its lasting rate.
class Probe {
 public:
  static constexpr std::array compressors{"none",
                                          "fp16",
                                          "bf16",
                                          "block(8)",
                                          "block(4)",
                                          "block(2)",
                                          "hadamard+block(8)",
                                          "hadamard+block(4)"};

  Probe(RankGroup& group, Trials<float>& trials, bool is_device)
      : group_{&group},
        trials_{&trials},
        is_device_{is_device},
        noise_(is_device ? 8 * warm_count : warm_count) {
    const Random random = Random{0}.fork(group.rank);
    for (std::size_t i = 0; i < noise_.size(); ++i) noise_[i] = 2 * random.uniform(i) - 1;
  }

  Hardware run(std::size_t message_bytes) {
    if (group_->ranks == 1) return {.ranks = 1, .bandwidth = HUGE_VAL, .codec_bandwidth = HUGE_VAL};
    hardware_ = {.ranks = group_->ranks, .message_bytes = message_bytes};
    const std::size_t slices = 1 + compressors.size() * repeats;
    cold_ = slices * noise_.size();
    trials_->reserve(cold_);
    for (std::size_t slice = slices; slice-- > 0;) trials_->write(slice * noise_.size(), noise_);
    trials_->use(compressors[0]);
    measure(1, noise_.size(), 0, false);  // Connections open, and their windows grow.
    for (const char* const compressor : compressors) fit_codec(compressor);
    fit_overlap();
    // Where the wire sets the pace a rate is too slow, and the very fastest may be a burst.
    std::ranges::sort(copy_rates_, std::greater{});
    if (!is_device_) hardware_.copy_bandwidth = copy_rates_[2];
    return hardware_;
  }

 private:
  static constexpr std::size_t warm_count = 3 << 17;
  static constexpr std::size_t repeats = 5;

  /// The first is `none`, which also gives the link.
  void fit_codec(const char* compressor) {
    const std::size_t size = noise_.size();
    const CriticalPath path = critical_path({}, group_->ranks, size);
    trials_->use(compressor);
    const double tiny =
        measure(32, std::min(tile_size * static_cast<std::size_t>(group_->ranks), size / 32), 0,
                false)
            .seconds;
    const Expense warm = measure(1, size, tiny, false);
    const Expense cold = measure(1, size, tiny, true);
    if (hardware_.codecs.empty()) {
      hardware_.latency = tiny / (path.hops + agreement_hops(group_->ranks));
      hardware_.bandwidth = warm.wire_bytes / std::min(warm.seconds, cold.seconds);
      waits_ = tiny;
    }
    copy_rates_.push_back(warm.wire_bytes /
                          std::max(warm.seconds - warm.codec_seconds, warm.seconds / 16));
    const auto rate = [&](const Expense& expense) {
      // A device's kernels run while the host waits, so they get what the wire does not explain.
      const double unexplained =
          is_device_ ? expense.seconds - expense.wire_bytes / hardware_.bandwidth : 0;
      return path.passes * static_cast<double>(size * sizeof(float)) /
             std::max(expense.codec_seconds, unexplained);
    };
    hardware_.codecs.push_back({compressor, rate(warm), rate(cold), std::max(tiny - waits_, 0.0)});
  }

  /// With calls that spend twice as long on the wire as in waits.
  void fit_overlap() {
    const double bytes =
        2 * waits_ * hardware_.bandwidth / critical_path({}, group_->ranks, 0).sent;
    const auto count = static_cast<std::size_t>(
        std::clamp(bytes / sizeof(float), 256.0, static_cast<double>(noise_.size())));
    trials_->use(compressors[0]);
    const Expense each = measure(std::min<std::size_t>(noise_.size() / count, 64), count, 0, false);
    hardware_.overlap =
        std::clamp(1 - (each.seconds - each.wire_bytes / hardware_.bandwidth) / waits_, 0.0, 1.0);
  }

  /// The median of some batches, less `fixed` seconds a call.
  Expense measure(std::size_t calls, std::size_t count, double fixed, bool is_cold) {
    std::array<Expense, repeats> samples;
    if (!is_cold) trials_->sum(0, count, calls, {});
    for (Expense& sample : samples) {
      if (is_cold) cold_ -= calls * count;
      if (!is_cold) trials_->write(0, std::span{noise_}.first(calls * count));
      sample = trials_->sum(is_cold ? cold_ : 0, count, calls, {});
    }
    const auto median = [&](double Expense::* part) {
      std::ranges::sort(samples, {}, part);
      return std::max(group_->mean(samples[repeats / 2].*part), 1e-9);
    };
    const double seconds = median(&Expense::seconds);
    return {std::max(seconds - fixed, seconds / 4), median(&Expense::codec_seconds),
            median(&Expense::wire_bytes)};
  }

  RankGroup* group_;
  Trials<float>* trials_;
  bool is_device_;
  std::vector<float> noise_;
  Hardware hardware_;
  std::vector<double> copy_rates_;
  double waits_ = 0;
  std::size_t cold_ = 0;  ///< The end of what has not been used.
};

}  // namespace qcomm::detail
