#pragma once

#include <memory>
#include <qcomm/compressors/adaptive_quantizer.hpp>
#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/global_qsgd.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/lossless.hpp>
#include <qcomm/compressors/low_rank.hpp>
#include <qcomm/compressors/n_of_m.hpp>
#include <qcomm/compressors/signs.hpp>
#include <qcomm/compressors/sparse_qsgd.hpp>
#include <qcomm/detail/engine/stage.hpp>
#include <qcomm/detail/registry/packet_fitness.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <string>
#include <typeinfo>

namespace qcomm::detail {

template <class... Cs>
struct TypeList {
  template <class C>
  static constexpr bool has = (std::is_same_v<C, Cs> || ...);
};

/// The compressors that a string can name. They are compiled only for the element types and spaces
/// on which a file uses an `AnyCompressor`.
template <class Any>
using BuiltIn =
    TypeList<Uncompressed, Lossless, Fp32, Fp16, Bf16, BlockQuantizer, GlobalQsgd, SparseQsgd,
             ErrorBounded, FrequencyAware, Signs, TopK, LowRank, Quantized<TopK, Uncompressed>,
             Quantized<TopK, Fp16>, Quantized<TopK, Bf16>, Quantized<TopK, BlockQuantizer>,
             Quantized<TopK, Signs>, AdaptiveQuantizer, NOfM, Quantized<NOfM, Uncompressed>,
             Quantized<NOfM, Fp16>, Quantized<NOfM, Bf16>, Quantized<NOfM, BlockQuantizer>,
             Quantized<NOfM, Signs>, Hadamard<Any>, ErrorFeedback<Any>>;

/// The compressor inside an `AnyCompressor`. It never changes, so copies share it.
class Chosen {
 public:
  Chosen() = default;
  Chosen(const Chosen&) = delete;
  Chosen& operator=(const Chosen&) = delete;
  virtual ~Chosen() = default;

  template <class Any>
  static const Chosen& of(const Any& any) {
    return *any.chosen_;
  }

  /// Null unless the compressor is a `C`.
  template <class C>
  [[nodiscard]] const C* as() const {
    return *type == typeid(C) ? static_cast<const C*>(address) : nullptr;
  }

  virtual void validate(const Call& call) const = 0;

  /// A user's compressor's `CompressorTable` of this type, or null if it has none.
  [[nodiscard]] virtual const void* table(const std::type_info& wanted) const = 0;

  const std::type_info* type = nullptr;
  const void* address = nullptr;
  const Chosen* inner = nullptr;  ///< Of an adaptor whose `compressor` is an `AnyCompressor`.
  std::string description;
  StackLimits limits;
  bool keeps_state = false;
  bool feeds_back = false;
  bool unbiased = false;
  bool has_markers = false;
  bool applies_per_message = false;
};

/// A user's compressor is compiled for float and double on each of `Spaces` that it can run on,
/// since the files that will use it do not know its type.
template <class C, class... Spaces>
class ChosenAs final : public Chosen {
 public:
  explicit ChosenAs(C given) : compressor_{std::move(given)} {
    type = &typeid(C);
    address = &compressor_;
    description = compressor_.describe();
    limits = limits_of(compressor_);
    limits.unfit_for_packets |= NeedsSummary<C, float> || VariesInRate<C, float>;
    keeps_state = detail::keeps_state(compressor_);
    feeds_back = requires { requires C::feeds_back; };
    unbiased = is_unbiased(compressor_);
    applies_per_message = detail::applies_per_message(compressor_);
    if constexpr (requires { compressor_.has_markers(); }) has_markers = compressor_.has_markers();
    if constexpr (requires { requires ChosenAtRunTime<decltype(C::compressor)>; })
      inner = &of(compressor_.compressor);
  }

  void validate(const Call& call) const override { detail::validate(compressor_, call); }

  [[nodiscard]] const void* table([[maybe_unused]] const std::type_info& wanted) const override {
    const void* found = nullptr;
    ((find<float, Spaces>(wanted, found), find<double, Spaces>(wanted, found)), ...);
    return found;
  }

 private:
  template <class T, class Space>
  static void find(const std::type_info& wanted, const void*& found) {
    if constexpr (Compressor<C, T> && (!Backend<Space>::is_device || DeviceCompressor<C>)) {
      if (wanted == typeid(CompressorTable<T, Space>)) found = &table_of<T, Space, C>();
    }
  }

  C compressor_;
};

template <class T, class Space, class... Cs>
const void* built_in_table(const Chosen& chosen, TypeList<Cs...> /*types*/) {
  const void* table = nullptr;
  ((table = chosen.as<Cs>() != nullptr ? &table_of<T, Space, Cs>() : table), ...);
  return table;
}

/// Stands for a user's compressor that was not compiled for these values. It throws when its codec
/// is asked for, which a collective does while it can still tell the other ranks.
template <class T, class Space>
const CompressorTable<T, Space>& table_that_refuses() {
  static constexpr CompressorTable<T, Space> table{
      .with_codec =
          [](const void* chosen, const Space& /*space*/, const Call& /*call*/,
             const SummaryBytes& /*summary*/, const SentValues<T>& /*sent*/,
             FunctionRef<void(const CodecView<T>&)> /*use*/) {
            throw InvalidArgument(
                text(static_cast<const Chosen*>(chosen)->description, " cannot take ",
                     type_name<T>(), " values on ", Backend<Space>::describe(),
                     "; it needs a codec for them, and on a device runs_on_device. Name a "
                     "space that is not a default one in register_compressor<Space>"));
          },
      .empty_summary = [] { return SummaryBytes{}; }};
  return table;
}

/// Not inline, so that `qcomm::compiled` can hold it, and with it every built-in compressor.
template <class T, class Space, class Any>
CompressorView<T, Space> view_of_any(const Any& any) {
  using Table = CompressorTable<T, Space>;
  const auto table_for = [](const Chosen& chosen) {
    const void* const own = chosen.table(typeid(Table));
    return static_cast<const Table*>(
        own != nullptr ? own : built_in_table<T, Space>(chosen, BuiltIn<Any>{}));
  };
  const Chosen& chosen = Chosen::of(any);
  for (const Chosen* part = &chosen; part != nullptr; part = part->inner) {
    if (table_for(*part) == nullptr) return {part, &table_that_refuses<T, Space>()};
  }
  return {chosen.address, table_for(chosen), chosen.keeps_state, chosen.applies_per_message};
}

template <>
struct LimitsOf<AnyCompressor> {
  template <class Any>
  static StackLimits of(const Any& any) {
    return Chosen::of(any).limits;
  }
};

template <>
struct Viewer<AnyCompressor> {
  template <class T, class Space, class Any>
  static CompressorView<T, Space> view(const Any& any) {
    return view_of_any<T, Space>(any);
  }
};

}  // namespace qcomm::detail
