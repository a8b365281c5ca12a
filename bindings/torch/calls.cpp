#include "calls.hpp"

#include <list>
#include <mutex>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/qcomm.hpp>
#include <type_traits>
#include <utility>

namespace qcomm::python {
namespace {

template <class T, class Space>
using Matrix =
    Kokkos::View<T**, Kokkos::LayoutRight, Space, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

/// Makes Views of one element type and space.
template <class T, class Space>
struct Viewer {
  static T* data(const Tensor& tensor) {
    return reinterpret_cast<T*>(tensor.address);  // NOLINT(performance-no-int-to-ptr)
  }

  static Matrix<T, Space> matrix(const Tensor& tensor) {
    return Matrix<T, Space>{data(tensor), tensor.rows, tensor.columns};
  }

  static auto flat(const Tensor& tensor) {
    return Kokkos::View<T*, Space, Kokkos::MemoryTraits<Kokkos::Unmanaged>>{
        data(tensor), tensor.rows * tensor.columns};
  }
};

template <class Space, class Use>
void with_type(Dtype dtype, const Use& use) {
  switch (dtype) {
    case Dtype::float32: return use(Viewer<float, Space>{});
    case Dtype::float64: return use(Viewer<double, Space>{});
    case Dtype::float16: return use(Viewer<Float16, Space>{});
    case Dtype::bfloat16: return use(Viewer<BFloat16, Space>{});
  }
}

/// Calls `use` with the `Viewer` for this tensor.
template <class Use>
void with_viewer(const Tensor& tensor, const Use& use) {
  if (tensor.device < 0) {
    detail::require_kokkos();
    return with_type<Kokkos::DefaultHostExecutionSpace>(tensor.dtype, use);
  }
#ifdef QCOMM_GPU
  detail::require_kokkos(tensor.device);
  with_type<detail::GpuSpace>(tensor.dtype, use);
#else
  throw InvalidArgument("this build of qcomm has no kernels for a GPU");
#endif
}

using AnyReduction = Allreduce<AnyCompressor, detail::ChosenReducer, Transport>;
using AnyScatter = ReduceScatter<AnyCompressor, ScatterReduce, Transport>;

template <class Base, class... Buffers>
void run(Base& collective, bool mean, const CallOptions& options, const Callback& done,
         Buffers&... buffers) {
  if (!done) {
    mean ? collective.mean(buffers..., options) : collective.sum(buffers..., options);
    return;
  }
  Request request =
      mean ? collective.start_mean(buffers..., options) : collective.start_sum(buffers..., options);
  request.then([done](const Outcome& /*outcome*/, const std::exception_ptr& error) noexcept {
    done(error);
  });
}

template <class Base>
class CollectiveOf final : public Collective, Base {
 public:
  template <class R>
  CollectiveOf(const AnyCompressor& compressor, const R& reducer, const Transport& transport)
      : Base{compressor, reducer, transport}, keeps_state_{compressor.keeps_state()} {}

  void reduce(const std::vector<Tensor>& tensors, bool mean, int slot,
              const Callback& done) override {
    Base& base = *this;
    const auto call = [&](auto&... buffers) { run(base, mean, {.slot = slot}, done, buffers...); };
    with_viewer(tensors.at(0), [&]<class V>(V /*viewer*/) {
      if constexpr (std::is_same_v<Base, AnyScatter>) {
        const auto input = V::flat(tensors[0]);
        const auto output = V::flat(tensors.at(1));
        call(input, output);
      } else {
        std::vector<decltype(V::matrix(tensors[0]))> list;
        list.reserve(tensors.size());
        for (const Tensor& tensor : tensors) list.push_back(V::matrix(tensor));
        call(list);
      }
    });
  }

  void finish() override { static_cast<void>(this->core().take_transport()); }
  [[nodiscard]] bool keeps_state() const override { return keeps_state_; }
  [[nodiscard]] std::string describe() const override { return Base::describe(); }
  [[nodiscard]] Stats stats() const override { return Base::stats(); }
  [[nodiscard]] Bytes save() const override { return Base::save(); }
  void rescale(double factor) override { Base::rescale(factor); }

  /// Without state, all that is saved is the count of calls, so any rank's will do.
  void load(std::span<const std::byte> state) override {
    const detail::SavedState saved = detail::SavedState::read(state);
    if (keeps_state_ || !saved.slots.empty()) return Base::load(state);
    this->settled().number = saved.calls;
  }

  void load_all(const std::vector<std::span<const std::byte>>& states) override {
    Base::load_all(states);
  }

 private:
  bool keeps_state_;
};

/// Autograd may unpack on several threads.
class LockedStore final : public Store {
 public:
  explicit LockedStore(const std::string& stack) : store_{AnyCompressor{stack}} {}

  Handle put(const Tensor& tensor) override {
    const std::scoped_lock lock{mutex_};
    const auto stored = std::make_shared<StoredTensor>();
    with_viewer(tensor, [&](auto viewer) { *stored = store_.put(viewer.flat(tensor)); });
    return {stored};
  }

  void read(const Handle& handle, const Tensor& output) override {
    const std::scoped_lock lock{mutex_};
    const auto& stored = *static_cast<const StoredTensor*>(handle.stored.get());
    with_viewer(output, [&](auto viewer) { store_.read(stored, viewer.flat(output)); });
  }

  [[nodiscard]] std::size_t stored_bytes() const override {
    const std::scoped_lock lock{mutex_};
    return store_.stored_bytes();
  }

  [[nodiscard]] std::size_t held_bytes() const override {
    const std::scoped_lock lock{mutex_};
    return store_.held_bytes();
  }

 private:
  mutable std::mutex mutex_;
  ActivationStore<AnyCompressor> store_;
};

}  // namespace

std::unique_ptr<Collective> Collective::make(const std::string& stack, const Transport& transport,
                                             bool scatters) {
  if (scatters)
    return std::make_unique<CollectiveOf<AnyScatter>>(AnyCompressor{stack}, ScatterReduce{},
                                                      transport);
  const auto [compressor, reducer] = detail::parse_stack(stack);
  return std::make_unique<CollectiveOf<AnyReduction>>(compressor, reducer, transport);
}

std::unique_ptr<Store> Store::make(const std::string& stack) {
  return std::make_unique<LockedStore>(stack);
}

Bytes with_residuals(std::span<const std::byte> state, const ChangeResiduals& change) {
  auto saved = detail::SavedState::read(state);
  std::list<Bytes> changed;
  for (auto& [number, slot] : saved.slots) {
    const detail::SlotLayout old = slot.layout;
    if (old.value_bytes != 4 && old.value_bytes != 8) throw detail::SavedState::damage();
    for (std::span<const std::byte>& array : slot.arrays) {
      if (!old.is_owed(array.size())) continue;
      array = changed.emplace_back(change(number, saved.ranks, old.value_bytes, array));
      slot.layout.reset(old.value_bytes, {});
      slot.layout.parts.push_back(array.size() / old.value_bytes);
    }
  }
  return saved.write();
}

Bytes compress(const std::string& stack, const Tensor& tensor,
               const std::vector<std::size_t>& extents) {
  detail::Arrangement::Numbers all{};
  std::copy_n(extents.begin(), std::min(extents.size(), all.size()), all.begin());
  Bytes stream;
  with_viewer(tensor, [&](auto viewer) {
    stream = qcomm::compress(AnyCompressor{stack}, viewer.flat(tensor), detail::shape_of(all));
  });
  return stream;
}

void decompress(std::span<const std::byte> stream, const Tensor& output) {
  const AnyCompressor compressor{qcomm::inspect(stream).compressor};
  with_viewer(output,
              [&](auto viewer) { qcomm::decompress(compressor, stream, viewer.flat(output)); });
}

StreamInfo inspect(std::span<const std::byte> stream) { return qcomm::inspect(stream); }

bool has_gpu() { return detail::Backend<Kokkos::DefaultExecutionSpace>::is_device; }

}  // namespace qcomm::python
