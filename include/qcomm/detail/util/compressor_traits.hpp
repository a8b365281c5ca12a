#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <type_traits>

// Reads the optional members of compressors and codecs, with their defaults.

namespace qcomm {
class AnyCompressor;
}  // namespace qcomm

namespace qcomm::detail {

template <class C, class Space>
std::size_t scratch_bytes_of(const C& codec, const Space& space, std::size_t count) {
  if constexpr (requires { codec.scratch_bytes(space, count); }) {
    return codec.scratch_bytes(space, count);
  } else {
    return 0;
  }
}

template <class C>
std::optional<double> bound_of(const C& codec) {
  if constexpr (requires { codec.bound(); }) {
    return codec.bound();
  } else {
    return std::nullopt;
  }
}

template <class C>
concept LosslessCodec = requires { requires C::lossless; };

template <class C>
concept SelfContainedCodec = requires { requires C::self_contained; };

template <class C>
concept NeedsAllreduce = requires { requires C::needs_allreduce; };

template <class C>
concept AlwaysKeepsState = requires {
  typename std::bool_constant<C::keeps_state()>;
  requires C::keeps_state();
};

/// For a `wrapper` that does arithmetic on the values before `compressor` sees them.
template <class C>
void refuse_markers([[maybe_unused]] const char* wrapper, [[maybe_unused]] const C& compressor) {
  if constexpr (requires { compressor.has_markers(); }) {
    if (!compressor.has_markers()) return;
    throw InvalidArgument(text(wrapper, " would take the fill value of ", compressor.describe(),
                               " for a number; mark missing data with NaN instead"));
  }
}

template <class C>
bool keeps_state(const C& compressor) {
  if constexpr (requires { compressor.keeps_state(); }) {
    return compressor.keeps_state();
  } else {
    return false;
  }
}

template <class C>
bool is_unbiased(const C& compressor) {
  if constexpr (requires { compressor.unbiased(); }) {
    return compressor.unbiased();
  } else {
    return false;
  }
}

template <class C>
bool applies_per_message(const C& compressor) {
  if constexpr (requires { compressor.applies_per_message(); }) {
    return compressor.applies_per_message();
  } else {
    return !StagedCompressor<C>;
  }
}

/// Of `AnyCompressor`, for which the checks of a stack's type are made when it is constructed.
template <class C>
concept ChosenAtRunTime = std::is_same_v<C, AnyCompressor>;

/// Where a stack cannot be used. A type says so at compile time, and an `AnyCompressor` at run
/// time.
struct StackLimits {
  bool is_staged = false;
  bool needs_allreduce = false;
  bool unfit_for_packets = false;  ///< Its rate varies, or it needs a summary of all ranks' values.
};

template <class C>
struct LimitsOf {
  static StackLimits of([[maybe_unused]] const C& stack) {
    StackLimits limits{};
    // An adaptor that passes on its compressor's `needs_allreduce` may hold an `AnyCompressor`.
    if constexpr (requires {
                    C::needs_allreduce;
                    stack.compressor.describe();
                  }) {
      limits = LimitsOf<decltype(stack.compressor)>::of(stack.compressor);
    }
    return {StagedCompressor<C>, NeedsAllreduce<C> || limits.needs_allreduce,
            limits.unfit_for_packets};
  }
};

template <class C>
StackLimits limits_of(const C& compressor) {
  return LimitsOf<C>::of(compressor);
}

/// Returns the bound that a staged compressor still guarantees.
template <class C, class Stage>
std::optional<double> run_staged(const C& compressor, Stage& stage) {
  if constexpr (std::is_void_v<decltype(compressor.run(stage))>) {
    compressor.run(stage);
    return std::nullopt;
  } else {
    return compressor.run(stage);
  }
}

template <class C>
void validate(const C& compressor, const Call& call) {
  if constexpr (requires { compressor.validate(call); }) {
    compressor.validate(call);
  } else if constexpr (StagedCompressor<C> && requires { compressor.compressor.describe(); }) {
    detail::validate(compressor.compressor, call);
  }
}

}  // namespace qcomm::detail
