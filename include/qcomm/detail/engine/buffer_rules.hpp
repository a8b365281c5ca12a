#pragma once

#include <Kokkos_Core.hpp>
#include <qcomm/core/options.hpp>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/engine/operand.hpp>
#include <qcomm/detail/exec/reach.hpp>
#include <type_traits>

// Which buffers a collective takes, and where it works on them. `C` is its compressor, and `T` its
// transport.

namespace qcomm::detail {

template <class T>
struct DefaultSpaceOf {
  using Type = Kokkos::DefaultHostExecutionSpace;
};

template <StreamTransport T>
struct DefaultSpaceOf<T> {
  using Type = typename T::execution_space;
};

/// Where a call on the buffer `X` runs.
template <class T, class Instance, class X>
using CallSpace =
    SpaceFor<Instance, std::conditional_t<StreamTransport<T> && InEitherMemory<TensorOf<X>>,
                                          typename DefaultSpaceOf<T>::Type,
                                          typename BufferTraits<TensorOf<X>>::Space>>;

/// Whether the stack can read `In` and write `Out`. If not, it says why.
template <class C, class T, class Instance, class In, class Out, bool writes = true>
constexpr bool accepts_buffers() {
  constexpr bool writable = requires {
    requires Tensor<TensorOf<Out>> &&
                 (!writes || !std::is_const_v<typename BufferTraits<TensorOf<Out>>::Value>);
  };
  static_assert(
      writable,
      "qcomm writes to a vector, span or Kokkos::View of float or double that is not "
      "const. Complex numbers and 16-bit floats work too, and so does a range of such buffers.");
  if constexpr (writable) {
    constexpr bool alike = requires {
      requires element_kind<RealOf<ValueOf<TensorOf<In>>>> ==
                   element_kind<RealOf<ValueOf<TensorOf<Out>>>>;
      requires Complex<ValueOf<TensorOf<In>>> == Complex<ValueOf<TensorOf<Out>>>;
    };
    static_assert(alike,
                  "The input must be a vector, span or Kokkos::View of the output's element type.");
    using Space = CallSpace<T, Instance, Out>;
    constexpr bool moved =
        !StreamTransport<T> || std::is_same_v<Space, typename DefaultSpaceOf<T>::Type>;
    static_assert(moved,
                  "This transport moves device memory only: pass a device View, or use "
                  "MpiTransport for host memory.");
    if constexpr (alike && moved) {
      return can_work_on<C, WideOf<Out>, Space, TensorOf<Out>>() &&
             can_work_on<C, WideOf<Out>, Space, TensorOf<In>>();
    }
  }
  return false;
}

template <class Output>
constexpr void require_lasting() {
  using Out = std::remove_reference_t<Output>;
  static_assert(
      std::is_lvalue_reference_v<Output> || BorrowsValues<Out> || BorrowsValues<TensorOf<Out>>,
      "A call that is started needs a buffer that lasts until wait, not a temporary.");
}

/// Distinguishes a call's second buffer argument from its `CallOptions`.
template <class X>
concept SecondBuffer = !std::is_convertible_v<X, CallOptions>;

}  // namespace qcomm::detail
