#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cmath>
#include <cstddef>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <vector>

namespace qcomm {

/// How fast one compressor runs. A rate is in bytes of values a second, for encoding them or for
/// decoding them.
struct CodecSpeed {
  std::string compressor;       ///< Its name as `AnyCompressor` reads it, such as `"block(4)"`.
  double in_cache = 0;          ///< The rate for a buffer that fits in the cache.
  double in_memory = in_cache;  ///< The rate for a buffer that does not.
  double seconds_a_call = 0;    ///< The fixed time that it adds to each call.
};

/// What the performance model knows of a machine. `Planner` measures it, and any number may also
/// be given or changed.
struct Hardware {
  int ranks = 2;         ///< The number of ranks.
  double latency = 0;    ///< The seconds for an exchange of small messages: half a round trip.
  double bandwidth = 0;  ///< The bytes a second that each rank can send, while it receives as many.
  /// The rate, as in `CodecSpeed`, of any compressor that is not among the `codecs`. It does not
  /// apply to `"none"`, which costs nothing.
  double codec_bandwidth = 0;
  /// The bytes a second that a rank's processor can hand to the transport. That time is not
  /// available for encoding.
  double copy_bandwidth = HUGE_VAL;
  /// The share of a call's latency and codec time that the link makes up for afterwards, as a
  /// rate-limited link that allows bursts does.
  double overlap = 0;
  std::size_t message_bytes = std::size_t{64} << 10;  ///< The size of one message.
  std::vector<CodecSpeed> codecs{};                   ///< The speeds of single compressors.
  /// Whether small calls can send their values with the check that opens them. That takes buffers
  /// in host memory, and a transport that `receives_up_to()`.
  bool has_small_calls = false;
};

/// The call whose time is predicted.
struct Workload {
  std::size_t count = 0;        ///< The number of values on each rank.
  std::size_t value_bytes = 4;  ///< The size of one value.
  /// The raw bytes divided by the bytes sent. It must be given where it depends on the data.
  std::optional<double> ratio{};
  /// A sum or a mean is an allreduce. In a copy each rank sends `count` values to other ranks, and
  /// receives as many, as in an all-to-all or an exchange of halos.
  Operation operation = Operation::sum;
};

/// What the model expects. None of it is a measurement.
struct Prediction {
  double seconds = 0;  ///< The time of one call.
  double speedup = 1;  ///< How many times faster that is than the best reducer without compression.
  /// The bandwidth, in bytes a second, above which compression no longer saves time. It is 0 if
  /// compression never does, and infinite if it always does.
  double break_even_bandwidth = 0;
  /// Whether a `Planner` measured the hardware, which was otherwise given.
  bool is_probed = false;

  /// Returns the prediction as a line of text.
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
