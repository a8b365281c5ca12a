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
                                          "hadamard+block(4)",
                                          "adaptive(8.25)",
                                          "adaptive(4.25)",
                                          "adaptive(2.25)"};

  Probe(RankGroup& group, Trials<float>& trials, bool is_device)
      : group_{&group},
        trials_{&trials},
        is_device_{is_device},
        noise_(is_device ? 8 * warm_count : warm_count) {
    const Random random = Random{0}.fork(group.rank);
    for (std::size_t i = 0; i < noise_.size(); ++i) noise_[i] = 2 * random.uniform(i) - 1;
  }

  Hardware run(std::size_t message_bytes, bool has_small_calls) {
    if (group_->ranks == 1) return {.ranks = 1, .bandwidth = HUGE_VAL, .codec_bandwidth = HUGE_VAL};
    hardware_ = Hardware{
        .ranks = group_->ranks, .message_bytes = message_bytes, .has_small_calls = has_small_calls};
    const std::size_t slices = 1 + compressors.size() * most_repeats;
    cold_ = slices * noise_.size();
    trials_->reserve(cold_);
    for (std::size_t slice = slices; slice-- > 0;) trials_->write(slice * noise_.size(), noise_);
    trials_->use(compressors[0]);
    trials_->run(0, noise_.size(), 2, {});  // A warm-up, which opens the connections.
    hardware_.latency = measure(1, 0, 0, false).seconds / agreement_hops(group_->ranks);
    is_long_ = is_long(hardware_);
    if (is_long_) fit_long_link();
    for (const char* const compressor : compressors) fit_codec(compressor);
    if (!is_long_) fit_overlap();
    // Use the third fastest: the wire may limit the slower ones, and the top may be a burst.
    std::ranges::sort(copy_rates_, std::greater{});
    if (!is_device_ && !is_long_) hardware_.copy_bandwidth = copy_rates_[2];
    return hardware_;
  }

 private:
  static constexpr std::size_t warm_count = 3 << 17;
  static constexpr std::size_t most_repeats = 5;

  /// Measures one compressor. The first is `none`, which also gives the latency and the bandwidth.
  void fit_codec(const char* compressor) {
    const std::size_t size = noise_.size();
    const CriticalPath path = critical_path({}, group_->ranks, {size});
    trials_->use(compressor);
    const std::size_t few =
        std::min(tile_size * static_cast<std::size_t>(group_->ranks), size / 32);
    const AnyCompressor chosen{compressor};
    const Workload work{few, sizeof(float), fixed_ratio(chosen, sizeof(float))};
    const double tiny_hops = whole_path(hardware_, can_attach(chosen), {}, work).hops;
    const double tiny = is_long_ ? 0 : measure(32, few, 0, false).seconds;
    const bool is_first = hardware_.codecs.empty();
    if (is_first && !is_long_) hardware_.latency = tiny / tiny_hops;
    const double a_call = std::max(tiny - tiny_hops * hardware_.latency, 0.0);
    waits_ = (path.hops + agreement_hops(group_->ranks)) * hardware_.latency;
    const Measurement warm = measure(1, size, waits_ + a_call, false);
    const Measurement cold = measure(1, size, waits_ + a_call, true);
    if (is_first && !is_long_)
      hardware_.bandwidth = warm.wire_bytes / std::min(warm.seconds, cold.seconds);
    copy_rates_.push_back(warm.wire_bytes /
                          std::max(warm.seconds - warm.codec_seconds, warm.seconds / 16));
    const auto rate = [&](const Measurement& measured) {
      // A device's kernels run while the host waits, so all time not spent on the wire is theirs.
      const double unexplained =
          is_device_ ? measured.seconds - measured.wire_bytes / hardware_.bandwidth : 0;
      return path.passes * static_cast<double>(size * sizeof(float)) /
             std::max(measured.codec_seconds, unexplained);
    };
    hardware_.codecs.push_back({compressor, rate(warm), rate(cold), a_call});
  }

  /// Doubles a call's length until that adds several round trips. The time that it adds is free of
  /// latency and of bursts, and so gives the bandwidth.
  void fit_long_link() {
    const auto time = [&](std::size_t count) {
      const Measurement own = trials_->run(0, count, 1, {});
      return Measurement{group_->mean(own.seconds), 0, group_->mean(own.wire_bytes)};
    };
    std::size_t count = noise_.size() / 2;
    for (Measurement shorter = time(count), longer; true; shorter = longer) {
      longer = time(count *= 2);
      const double added = longer.seconds - shorter.seconds;
      if (added < 12 * hardware_.latency && 2 * count <= cold_) continue;
      // The first call of a length may have had to allocate, and to widen TCP's window.
      shorter = time(count / 2);
      longer = time(count);
      hardware_.bandwidth = (longer.wire_bytes - shorter.wire_bytes) /
                            std::max(longer.seconds - shorter.seconds, longer.seconds / 8);
      return;
    }
  }

  /// Measures how far latency overlaps transfers, with calls whose transfer takes twice as long.
  void fit_overlap() {
    const double bytes =
        2 * waits_ * hardware_.bandwidth / critical_path({}, group_->ranks, {}).sent;
    const auto count = static_cast<std::size_t>(
        std::clamp(bytes / sizeof(float), 256.0, static_cast<double>(noise_.size())));
    trials_->use(compressors[0]);
    const Measurement each =
        measure(std::min<std::size_t>(noise_.size() / count, 64), count, 0, false);
    const double waits = whole_path(hardware_, true, {}, {count}).hops * hardware_.latency;
    hardware_.overlap =
        std::clamp(1 - (each.seconds - each.wire_bytes / hardware_.bandwidth) / waits, 0.0, 1.0);
  }

  /// The median of some batches, less `fixed` seconds a call.
  Measurement measure(std::size_t calls, std::size_t count, double fixed, bool is_cold) {
    std::array<Measurement, most_repeats> all;
    const std::span<Measurement> samples = std::span{all}.first(is_long_ ? 1 : most_repeats);
    if (!is_cold) trials_->run(0, count, calls, {});
    for (Measurement& sample : samples) {
      if (is_cold) cold_ -= calls * count;
      if (!is_cold) trials_->write(0, std::span{noise_}.first(calls * count));
      sample = trials_->run(is_cold ? cold_ : 0, count, calls, {});
    }
    const auto median = [&](double Measurement::* part) {
      std::ranges::sort(samples, {}, part);
      return std::max(group_->mean(samples[samples.size() / 2].*part), 1e-9);
    };
    const double seconds = median(&Measurement::seconds);
    return {std::max(seconds - fixed, seconds / 4), median(&Measurement::codec_seconds),
            median(&Measurement::wire_bytes)};
  }

  RankGroup* group_;
  Trials<float>* trials_;
  bool is_device_;
  bool is_long_ = false;
  std::vector<float> noise_;
  Hardware hardware_;
  std::vector<double> copy_rates_;
  double waits_ = 0;
  std::size_t cold_ = 0;  ///< The buffer below this index is unused, and so not in the cache.
};

}  // namespace qcomm::detail
