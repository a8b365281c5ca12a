#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <vector>

namespace qcomm {

/// How fast one compressor runs. A rate is in bytes of values a second, for encoding them or for
/// decoding them.
struct CodecSpeed {
  std::string compressor;  ///< As in a stack, such as `"block(4)"`.
  double in_cache = 0;
  double in_memory = in_cache;
  double seconds_a_call = 0;
};

/// What the performance model knows of a machine. `Planner` measures it, and any number may also
/// be given or changed.
struct Hardware {
  int ranks = 2;
  double latency = 0;    ///< The seconds for an exchange of small messages.
  double bandwidth = 0;  ///< The bytes a second that each rank can send, while it receives as many.
  double codec_bandwidth = 0;  ///< For any compressor not among the `codecs`, but `none` is free.
  /// The rate at which sending would keep a rank's processor busy, and so from the codec.
  double copy_bandwidth = HUGE_VAL;
  /// The share of a call's pauses that the link makes up for, as one that allows bursts does.
  double overlap = 0;
  std::size_t message_bytes = std::size_t{64} << 10;  ///< The pipeline's.
  std::vector<CodecSpeed> codecs{};
};

/// One allreduce.
struct Workload {
  std::size_t count = 0;
  std::size_t value_bytes = 4;
  /// Raw bytes over those sent. It must be given where it depends on the data.
  std::optional<double> ratio{};
};

/// What the model expects. None of it is a measurement.
struct Prediction {
  double seconds = 0;
  double speedup = 1;  ///< Over the fastest stack that does not compress.
  /// The bytes a second above which compression does not pay: 0 if never, infinite if always.
  double break_even_bandwidth = 0;
  bool is_probed = false;  ///< For the ranks and links that were probed, and not for given numbers.

  [[nodiscard]] std::string describe() const {
    using detail::brief;
    const double gigabits = 8e-9 * break_even_bandwidth;
    return detail::text(
        is_probed ? "predicted from the probe: " : "a prediction for hardware given as numbers: ",
        brief(1e3 * seconds), " ms a call, ", brief(speedup), " times the speed of no compression",
        gigabits == 0          ? ""
        : gigabits == HUGE_VAL ? "; it pays on any link"
                               : detail::text("; it pays below ", brief(gigabits), " Gbit/s"));
  }
};

}  // namespace qcomm
