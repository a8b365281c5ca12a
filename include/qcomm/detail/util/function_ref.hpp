#pragma once

#include <concepts>
#include <type_traits>

namespace qcomm::detail {

template <class Signature>
class FunctionRef;

/// Refers to a callable that outlives it, and never allocates.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class F>
    requires(!std::same_as<F, FunctionRef>) && std::is_invocable_r_v<Result, const F&, Arguments...>
  FunctionRef(const F& callable)  // NOLINT(*-explicit-*)
      : callable_{&callable}, call_{[](const void* f, Arguments... arguments) -> Result {
          return (*static_cast<const F*>(f))(arguments...);
        }} {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace qcomm::detail
