#pragma once

#include <cmath>
#include <cstddef>
#include <qcomm/detail/codecs/tiles/convert.hpp>
#include <qcomm/detail/engine/signature.hpp>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>

namespace qcomm::detail {

template <class X>
concept Tensor = requires { requires !std::is_const_v<typename BufferTraits<X>::Value>; } &&
                 (element_kind<ValueOf<X>> != Element::none);

template <class X>
using ItemOf = std::remove_reference_t<std::ranges::range_reference_t<X>>;

template <class X>
concept TensorList = std::ranges::sized_range<X> && Tensor<ItemOf<X>>;

template <class X>
struct TensorOfImpl {
  using Type = X;
};

template <TensorList X>
struct TensorOfImpl<X> {
  using Type = ItemOf<X>;
};

template <class X>
using TensorOf = typename TensorOfImpl<X>::Type;

/// What a tensor's values are added in.
template <class X>
using WideOf = std::conditional_t<std::is_same_v<ValueOf<TensorOf<X>>, double>, double, float>;

/// Stands for a tensor's copy, in the checks of what a stack can work on.
template <class X, class T>
struct Widened {};

template <class X, class T>
struct BufferTraits<Widened<X, T>> {
  using Value = T;
  using Memory = typename BufferTraits<X>::Memory;
  using Space = typename BufferTraits<X>::Space;
};

/// One buffer of `T` that holds a copy of the caller's tensors.
template <class T, class Space>
class Staging {
 public:
  explicit Staging(Space space) : space_{std::move(space)} {}

  [[nodiscard]] std::span<T> values() const { return values_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] const Shape& view_shape() const { return view_shape_; }
  [[nodiscard]] double limit() const { return element_ == Element::float16 ? 65520 : HUGE_VAL; }
  [[nodiscard]] std::size_t bytes() const { return memory_.size() + launcher_.bytes(); }

  /// Returns with the copy complete.
  template <class X>
  void gather(X& x) {
    Backend<Space>::fence(space_);
    launcher_.reset();
    values_ = {};
    view_shape_ = {};
    element_ = element_kind<ValueOf<TensorOf<X>>>;
    signature_ = {.type = name(element_)};
    if constexpr (TensorList<X>) {
      begin(std::ranges::size(x));
      std::size_t index = 0;
      for (auto& tensor : x) {
        const Arrangement arrangement = add(index++, tensor).arrangement;
        for (const std::size_t stride : arrangement.strides) {
          if (stride != 0) signature_.layouts = hash_combine(signature_.layouts + index, stride);
        }
      }
      signature_.counts = counts_;
    } else {
      begin(1);
      const auto buffer = add(0, x);
      signature_.arrangement = buffer.arrangement;
      view_shape_ = buffer.shape;
    }
    std::size_t total = 0;
    for (const std::size_t count : counts_) total += count;
    signature_.count = total;
    values_ = {reinterpret_cast<T*>(memory_.reserve(total * sizeof(T))), total};
    convert(true);
  }

  void scatter() {
    convert(false);
    launcher_.reset();
  }

 private:
  void begin(std::size_t tensors) {
    tensors_ = launcher_.template list<void*>(tensors);
    counts_ = launcher_.template list<std::size_t>(tensors);
  }

  template <class X>
  auto add(std::size_t index, X& tensor) {
    const auto buffer = BufferTraits<X>::open(tensor);
    check_buffer(buffer);
    Backend<Space>::check(space_, buffer.values.data());
    tensors_[index] = buffer.values.data();
    counts_[index] = buffer.values.size();
    return buffer;
  }

  void convert(bool inward) {
    T* next = values_.data();
    launcher_.run(tensors_.size(), [&](std::size_t i) {
      return Convert<T>{tensors_[i], std::exchange(next, next + counts_[i]), counts_[i], element_,
                        inward};
    });
    Backend<Space>::fence(space_);
  }

  Space space_;
  Launcher<Space> launcher_{space_};
  Scratch<typename Backend<Space>::Memory> memory_{"qcomm::staging"};
  std::span<T> values_;
  std::span<void*> tensors_;
  std::span<std::size_t> counts_;
  Element element_ = Element::none;
  Signature signature_;
  Shape view_shape_;
};

}  // namespace qcomm::detail
