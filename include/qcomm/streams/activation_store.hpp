#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <memory>
#include <qcomm/streams/detail/activation_pool.hpp>
#include <qcomm/streams/detail/dispatch.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace qcomm {

/// A tensor in an `ActivationStore`. Its destructor gives the memory back to the store, from any
/// thread. It may outlive the store.
class StoredTensor {
 public:
  StoredTensor() = default;  ///< Makes an empty one.
  /// Leaves the other one empty.
  StoredTensor(StoredTensor&& other) noexcept { swap(other); }

  /// Drops the tensor that this one had, and leaves the other one empty.
  StoredTensor& operator=(StoredTensor&& other) noexcept {
    StoredTensor{std::move(other)}.swap(*this);
    return *this;
  }

  ~StoredTensor() {
    if (pool_) pool_->drop(pieces_);
  }

  [[nodiscard]] bool empty() const { return !pool_; }  ///< Returns whether it holds no tensor.

 private:
  template <class, class>
  friend class ActivationStore;

  struct Layout {
    std::size_t count = 0;
    detail::Element element = detail::Element::none;
    detail::Arrangement::Numbers strides{};
    std::uint64_t extents_hash = 0;
  };

  void swap(StoredTensor& other) noexcept {
    pool_.swap(other.pool_);
    pieces_.swap(other.pieces_);
    std::swap(layout_, other.layout_);
  }

  std::shared_ptr<detail::ActivationPool> pool_;
  detail::StoredPieces pieces_;
  Layout layout_;
};

/// Keeps tensors compressed until they are needed again, as a backward pass needs the activations.
/// Each stays in its own memory space. Whatever the compressor, zeros come back as +0, and a tensor
/// without negative values keeps the others above zero, so the gradient of a ReLU does not change.
/// The store keeps the memory of tensors that are gone, so a like round of them allocates nothing.
///
/// A tensor is a vector, span or contiguous Kokkos::View of float, double or 16-bit floats. The
/// work runs on the execution-space instance, if one is given, and is complete when a call returns.
/// One thread may use a store at a time.
template <class C, class Instance = detail::FollowBuffer>
class ActivationStore {
 public:
  /// Throws `InvalidArgument` for a compressor that `compress` refuses.
  explicit ActivationStore(C compressor, [[maybe_unused]] Instance instance = {})
      : compressor_{std::move(compressor)} {
    detail::validate_for_stream(compressor_, {});
    if constexpr (!std::is_same_v<Instance, detail::FollowBuffer>) add_pool(instance);
  }

  /// Stores a copy of the tensor. It throws `InvalidArgument` for a View that is not contiguous.
  template <class Tensor>
  [[nodiscard]] StoredTensor put(Tensor&& tensor) {
    StoredTensor stored;
    with_pool(tensor, [&](const auto& pool, const auto& stack, const detail::RawTensor& raw,
                          const StoredTensor::Layout& layout) {
      stored.pool_ = pool;
      stored.layout_ = layout;
      pool->put(stack, raw, layout.element, stored.pieces_);
    });
    return stored;
  }

  /// Writes a stored tensor to `output`, and keeps it. It throws `InvalidArgument` if `stored` is
  /// empty or of another store, or if the output differs from the tensor in its element type,
  /// length, layout or memory space. The output may have one dimension, and then gets the order of
  /// memory.
  template <class Tensor>
  void read(const StoredTensor& stored, Tensor&& output) {
    static_assert(
        !std::is_const_v<typename detail::BufferTraits<std::remove_reference_t<Tensor>>::Value>,
        "qcomm writes to a vector, span or Kokkos::View that is not const.");
    if (stored.empty()) throw InvalidArgument("this stored tensor is empty, or has been taken");
    with_pool(output, [&](const auto& pool, const auto& stack, const detail::RawTensor& raw,
                          const StoredTensor::Layout& layout) {
      check(stored.layout_, layout);
      if (stored.pool_ != pool && layout.count != 0)
        throw InvalidArgument("the tensor lies in another store, or in another memory space");
      pool->read(stack, stored.pieces_, raw, layout.element);
    });
  }

  /// Like `read`, and then it drops the tensor and leaves `stored` empty. If it throws, the tensor
  /// is kept.
  template <class Tensor>
  void take(StoredTensor& stored, Tensor&& output) {
    read(stored, output);
    stored = {};
  }

  /// Returns the bytes of the tensors that are stored now.
  [[nodiscard]] std::size_t stored_bytes() const {
    return total(&detail::ActivationPool::stored_bytes);
  }

  /// Returns all that the store has allocated for values: those bytes, free ones and working
  /// memory.
  [[nodiscard]] std::size_t held_bytes() const {
    return total(&detail::ActivationPool::held_bytes);
  }

 private:
  static void check(const StoredTensor::Layout& stored, const StoredTensor::Layout& output) {
    if (stored.count != output.count || stored.element != output.element) {
      throw InvalidArgument(detail::text("the tensor has ", stored.count, " ", name(stored.element),
                                         " values, but the output has room for ", output.count, " ",
                                         name(output.element), " values"));
    }
    const bool are_shaped = stored.extents_hash != 0 && output.extents_hash != 0;
    if (are_shaped &&
        (stored.extents_hash != output.extents_hash || stored.strides != output.strides))
      throw InvalidArgument("the output View has other extents or another layout than the tensor");
  }

  [[nodiscard]] std::size_t total(std::size_t (detail::ActivationPool::*bytes)() const) const {
    std::size_t sum = 0;
    for (const auto& pool : pools_) sum += (*pool.*bytes)();
    return sum;
  }

  template <class Space>
  auto add_pool(const Space& space) {
    using Pool = detail::ActivationPoolOn<Space>;
    std::shared_ptr<Pool> pool{new Pool{space}, detail::DeleteWhileKokkosRuns<Pool>{}};
    pools_.push_back(pool);
    return pool;
  }

  template <class Chosen = void, class X, class Work>
  void with_pool(X& tensor, const Work& work) {
    using namespace detail;  // NOLINT(google-build-using-namespace)
    static_assert(
        requires { requires element_kind<ValueOf<X>> != Element::none; },
        "A store takes a vector, span or Kokkos::View of float, double or 16-bit floats.");
    using Space = std::conditional_t<std::is_void_v<Chosen>,
                                     SpaceFor<Instance, typename BufferTraits<X>::Space>, Chosen>;
    if constexpr (MayMoveToDevice<C, Instance, Space, X, X>) {
      if (is_on_device(tensor)) return with_pool<typename BufferTraits<X>::Device>(tensor, work);
    }
    if constexpr (can_work_on<C, WideOf<X>, Space, X>()) {
      require_kokkos();
      const auto buffer = BufferTraits<X>::open(tensor);
      check_contiguous(buffer);
      std::shared_ptr<ActivationPoolOn<Space>> pool;
      for (const auto& each : pools_) {
        if (!pool) pool = std::dynamic_pointer_cast<ActivationPoolOn<Space>>(each);
      }
      work(pool ? pool : add_pool(Space{}), view_of<WideOf<X>, Space>(compressor_),
           RawTensor{const_cast<ValueOf<X>*>(buffer.values.data()), buffer.count(), {}, {}, 0},
           StoredTensor::Layout{buffer.count(), element_kind<ValueOf<X>>,
                                buffer.arrangement.strides, buffer.extents_hash});
    }
  }

  C compressor_;
  std::vector<std::shared_ptr<detail::ActivationPool>> pools_;
};

}  // namespace qcomm
