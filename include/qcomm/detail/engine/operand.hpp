#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <qcomm/detail/exec/tiles/convert.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <type_traits>

// A buffer argument is one tensor or a list of them, in any element type. From here on the engine
// sees them all alike.
namespace qcomm::detail {

template <class X>
concept Tensor = element_kind<RealOf<ValueOf<X>>> != Element::none;

template <class X>
using ItemOf = std::remove_reference_t<decltype(*std::ranges::begin(std::declval<X&>()))>;

template <class X>
concept TensorList = Tensor<ItemOf<X>>;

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

/// The type in which an argument's values are added and compressed.
template <class X>
using WideOf =
    std::conditional_t<std::is_same_v<RealOf<ValueOf<TensorOf<X>>>, double>, double, float>;

/// Whether the values outlive a temporary of this type, as with a span or a View.
template <class X>
concept BorrowsValues = std::ranges::enable_borrowed_range<std::remove_cv_t<X>> || ForeignSpan<X> ||
                        !requires(X& x) { std::ranges::begin(x); };

struct RawTensor {
  void* data;
  std::size_t count;
  Arrangement arrangement;
  Shape shape;
  std::uint64_t extents_hash;  ///< As in `Buffer`.
};

/// Refers to a buffer argument, without its type.
struct Operand {
  using Visit = FunctionRef<void(const RawTensor&)>;

  template <class X>
  static Operand of(X& argument) {
    const auto each = [](const void* address, Visit visit) {
      const auto visit_one = [visit]<class Y>(Y& tensor) {
        const auto buffer = BufferTraits<Y>::open(tensor);
        visit({const_cast<ValueOf<Y>*>(buffer.values.data()), buffer.values.size(),
               buffer.arrangement, buffer.shape, buffer.extents_hash});
      };
      X& x = *static_cast<X*>(const_cast<void*>(address));
      if constexpr (TensorList<X>) {
        static_assert(std::forward_iterator<decltype(std::ranges::begin(x))> &&
                          (std::is_lvalue_reference_v<decltype(*std::ranges::begin(x))> ||
                           BorrowsValues<ItemOf<X>>),
                      "A list must give the same tensors each time it is read, and not copies of "
                      "them: yield references, spans or Views.");
        for (auto&& tensor : x) visit_one(tensor);
      } else {
        visit_one(x);
      }
    };
    using Value = ValueOf<TensorOf<X>>;
    return {&argument, each, element_kind<RealOf<Value>>, components_of<Value>, TensorList<X>};
  }

  void each_tensor(Visit visit) const { each(address, visit); }

  /// Where its values begin, if it is one row-major tensor. Otherwise null.
  [[nodiscard]] const void* flat_data() const {
    const void* data = nullptr;
    if (is_list) return data;
    each_tensor([&](const RawTensor& tensor) {
      if (tensor.arrangement.is_row_major()) data = tensor.data;
    });
    return data;
  }

  const void* address;
  void (*each)(const void*, Visit);
  Element element;  ///< Of a complex element's parts.
  std::size_t components;
  bool is_list;
};

/// Whether any of its tensors lies in memory that only `Device` can read.
template <class Device>
bool has_device_memory(const Operand& operand) {
  bool found = false;
  operand.each_tensor([&](const RawTensor& tensor) {
    found = found || (tensor.count != 0 && StreamAccess<Device>::holds(tensor.data));
  });
  return found;
}

/// An operand taken as one buffer: a list is its tensors end to end, each in row-major order.
struct FlatBuffer {
  /// Throws for a tensor that cannot be used.
  void open(const Operand& operand) {
    whole = {};
    is_list = operand.is_list;
    is_cut = false;
    element = operand.element;
    components = operand.components;
    tensors.clear();
    lengths.clear();
    operand.each_tensor([&](const RawTensor& tensor) {
      check_values(tensor.data, tensor.count, tensor.arrangement);
      if (!is_list) {
        whole = tensor;
        return;
      }
      whole.count += tensor.count;
      tensors.push_back(tensor);
      lengths.push_back(tensor.count);
    });
  }

  [[nodiscard]] std::size_t count() const { return whole.count; }

  /// The list's tensors, the stretches of a buffer that `is_cut`, or the one buffer.
  [[nodiscard]] std::span<const RawTensor> all() const {
    return is_list || is_cut ? std::span<const RawTensor>{tensors} : std::span{&whole, 1};
  }

  [[nodiscard]] std::size_t element_bytes() const { return size_of(element) * components; }

  /// From here on, counts and shapes are those of the real values in complex elements.
  void count_reals(bool in_planes) {
    const auto widen = [in_planes](RawTensor& tensor) {
      tensor.count *= 2;
      tensor.shape = shape_of_reals(tensor.shape, in_planes);
    };
    widen(whole);
    for (RawTensor& tensor : tensors) widen(tensor);
    for (std::size_t& length : lengths) length *= 2;
  }

  /// Leaves out all values but the first `count`.
  void shorten(std::size_t count) {
    whole.count = count;
    for (RawTensor& tensor : tensors) count -= tensor.count = lesser(tensor.count, count);
  }

  RawTensor whole{};  ///< For a list or a buffer that `is_cut`, only the total count is set.
  Element element = Element::none;
  std::size_t components = 1;
  bool is_list = false;
  bool is_cut = false;  ///< Whether `tensors` are stretches of one buffer, chosen by displacements.
  PodVector<RawTensor> tensors;    ///< Of a list, or those stretches.
  PodVector<std::size_t> lengths;  ///< Of a list's tensors.
};

}  // namespace qcomm::detail
