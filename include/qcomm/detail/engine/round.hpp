#pragma once

#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <span>

namespace qcomm::detail {

/// Maps each range just before it is encoded, and back just after it is decoded. `block` and the
/// codec's unit divide one another.
template <class T>
struct Filter {
  std::size_t block;
  FunctionRef<void(std::span<T>)> before;
  FunctionRef<void(std::span<T>)> after;
};

/// One run of a plan with one codec. A call has one, unless its compressor is staged.
template <class T>
struct Round {
  Call call{};
  const Plan* plan = nullptr;
  std::span<const T> input{};
  std::span<T> output{};
  std::span<const Part> parts{};  ///< These two are as in `Job`.
  Part own{};
  T* errors = nullptr;  ///< If not null, it lies like the input, and gets what the encodings lose,
  T error_weight = 1;   ///< times this.
  const Filter<T>* filter = nullptr;
  bool is_level = false;  ///< Its plan is not the reducer's own, and goes straight to the owners.
};

}  // namespace qcomm::detail
