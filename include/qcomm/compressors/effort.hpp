#pragma once

#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>

namespace qcomm {

enum class Effort {
  fast,     ///< Packs bits.
  compact,  ///< Adds entropy and run coding. The values that come back are the same.
};

namespace detail {

inline void check_effort(const char* compressor, Effort effort) {
  if (effort != Effort::fast && effort != Effort::compact) {
    throw InvalidArgument(
        text(compressor, ": effort is ", static_cast<int>(effort), "; use fast or compact"));
  }
}

}  // namespace detail
}  // namespace qcomm
