#pragma once

#include <concepts>
#include <cstddef>
#include <qcomm/detail/codecs/rows/ids.hpp>
#include <qcomm/detail/exec/reach.hpp>
#include <type_traits>

// Views that convert from any kind of buffer, so that all of a call's lookups have one type.

namespace qcomm::detail {

/// Any buffer except a temporary container, which would be destroyed before the call.
template <class X>
concept LastingBuffer = requires { typename BufferTraits<std::remove_reference_t<X>>::Value; } &&
                        (std::ranges::borrowed_range<X> ||
                         ForeignSpan<std::remove_reference_t<X>> || !std::ranges::range<X>);

template <class Space, class X>
auto open_in(X& x) {
  static_assert(Reaches<Space, X>,
                "This buffer is out of the execution space's reach: name the space, as in "
                "qcomm::Lookup<float, Kokkos::Cuda>, and pass Views in its memory.");
  return BufferTraits<X>::open(x);
}

template <class T, class Space>
struct Slice {
  Slice() = default;

  template <LastingBuffer X>
    requires std::convertible_to<typename BufferTraits<std::remove_reference_t<X>>::Value*, T*>
  Slice(X&& x) {  // NOLINT(*-explicit-*, *-forwarding-reference-overload)
    const auto buffer = open_in<Space>(x);
    values = buffer.values;
    arrangement = buffer.arrangement;
    if (buffer.shape.dimensions() == 2) columns = buffer.shape.extent(1);
  }

  std::span<T> values;
  std::size_t columns = 0;  ///< Of a View with two dimensions.
  Arrangement arrangement;
};

template <class Space>
struct IntegerSlice {
  IntegerSlice() = default;

  template <LastingBuffer X, class Integer = ValueOf<std::remove_reference_t<X>>>
    requires std::integral<Integer> && (sizeof(Integer) == 4 || sizeof(Integer) == 8)
  IntegerSlice(X&& x) {  // NOLINT(*-explicit-*, *-forwarding-reference-overload)
    const auto buffer = open_in<Space>(x);
    values = {buffer.values.data(), buffer.values.size(), sizeof(Integer) == 8,
              std::is_signed_v<Integer>};
    arrangement = buffer.arrangement;
  }

  IntegerArray values;
  Arrangement arrangement;
};

}  // namespace qcomm::detail
