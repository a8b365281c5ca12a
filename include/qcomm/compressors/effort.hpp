#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>

namespace qcomm {

/// How much time `ErrorBounded` and `FrequencyAware` spend on making their messages small.
enum class Effort {
  fast,     ///< Only packs the codes into as few bits as they need.
  compact,  ///< Adds entropy and run-length coding. The decoded values are the same.
  /// `ErrorBounded` only. Adds interpolation and an adaptive coder, which are slower. The decoded
  /// values are others, within the same bound. A sum or a mean takes it as `compact`.
  smallest,
};

namespace detail {

inline void check_effort(const char* compressor, Effort effort, Effort most = Effort::compact) {
  if (effort < Effort::fast || effort > most) {
    throw InvalidArgument(text(
        compressor, ": effort is ", static_cast<int>(effort),
        most == Effort::compact ? "; use fast or compact" : "; use fast, compact or smallest"));
  }
}

}  // namespace detail
}  // namespace qcomm
