#include "support/any_exchange.hpp"

#include <list>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <type_traits>

namespace qcomm::test {
namespace {

/// A flat buffer that stands for a `LayoutLeft` View, which the simulated device does not have.
template <class Flat>
struct Matrix {
  Flat flat;
  std::size_t columns;  ///< With 1, it is just the flat buffer.
};

}  // namespace

}  // namespace qcomm::test

namespace qcomm::detail {

template <class Flat>
struct BufferTraits<const test::Matrix<Flat>> : BufferTraits<const Flat> {
  static auto open(const test::Matrix<Flat>& matrix) {
    auto buffer = BufferTraits<const Flat>::open(matrix.flat);
    const std::size_t rows = buffer.values.size() / matrix.columns;
    if (rows > 1 && matrix.columns > 1)
      buffer.arrangement = {true, {1, rows}, {rows, matrix.columns}};
    return buffer;
  }
};

}  // namespace qcomm::detail

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;

template <class T, class Space, class Transport>
class Exchange final : public AnyExchange<T> {
  using B = detail::Backend<Space>;
  using Flat = std::conditional_t<B::is_device, DeviceView<T>, std::span<T>>;

 public:
  Exchange(const ExchangeSettings& settings, const Transport& transport, const Space& space)
      : settings_{settings},
        space_{space},
        exchange_{settings.tables, settings.forward, settings.backward, transport, space} {}

  void forward(Batch<T>& batch, const CallOptions& options) override {
    std::list<Mirror<T, Space>> values;
    std::list<Mirror<std::int64_t, Space>> ids;
    std::list<Mirror<std::int32_t, Space>> offsets;
    std::vector<Lookup<T, Space>> lookups;
    for (TableBatch<T>& table : batch) {
      const Matrix<Flat> weights{copy(values, table.weights), columns(lookups.size())};
      const Matrix<Flat> output{copy(values, table.output), weights.columns};
      lookups.push_back({weights, copy(ids, table.ids), copy(offsets, table.offsets), output,
                         copy(values, table.bounds), copy(values, table.frequencies)});
    }
    try {
      exchange_.forward(lookups, options);
    } catch (const Error&) {
      for (const auto& mirror : values) mirror.fetch();
      throw;
    }
    for (const auto& mirror : values) mirror.fetch();
  }

  void backward(Batch<T>& batch, const CallOptions& options) override {
    std::list<Mirror<T, Space>> values;
    std::vector<Matrix<Flat>> gradients;
    for (TableBatch<T>& table : batch)
      gradients.push_back({copy(values, table.gradient), columns(gradients.size())});
    const auto summed = exchange_.backward(gradients, options);
    for (std::size_t t = 0; t < batch.size(); ++t) {
      batch[t].summed_ids = fetch(summed[t].ids);
      batch[t].summed = fetch(summed[t].rows);
    }
  }

  void reset(std::int64_t slot) override { exchange_.reset(slot); }
  void load(const std::vector<std::byte>& state) override { exchange_.load(state); }
  void load_all(const std::vector<std::vector<std::byte>>& states) override {
    exchange_.load_all(states);
  }
  [[nodiscard]] std::vector<std::byte> save() const override { return exchange_.save(); }
  [[nodiscard]] Stats stats() const override { return exchange_.stats(); }
  [[nodiscard]] TableStats table_stats(std::size_t table) const override {
    return exchange_.table_stats(table);
  }

 private:
  [[nodiscard]] std::size_t columns(std::size_t t) const {
    return settings_.by_columns ? settings_.tables[t].width : 1;
  }

  template <class X>
  auto copy(std::list<Mirror<X, Space>>& mirrors, std::vector<X>& host) const {
    const auto& mirror = mirrors.emplace_back(space_, host, 1);
    if constexpr (B::is_device) {
      return mirror.view();
    } else {
      return mirror.values();
    }
  }

  /// On another instance, so that work left unfinished would show.
  template <class X>
  static std::vector<X> fetch(std::span<const X> values) {
    std::vector<X> host(values.size());
    const Space other{};
    B::copy(other, host.data(), values.data(), values.size_bytes());
    B::fence(other);
    return host;
  }

  ExchangeSettings settings_;
  Space space_;
  EmbeddingExchange<Transport, Space> exchange_;
};

}  // namespace

template <class T>
std::unique_ptr<AnyExchange<T>> host_exchange(const ExchangeSettings& settings,
                                              const AnyTransport& transport) {
  return std::make_unique<Exchange<T, Host, AnyTransport>>(settings, transport, Host{});
}

template std::unique_ptr<AnyExchange<float>> host_exchange(const ExchangeSettings&,
                                                           const AnyTransport&);
template std::unique_ptr<AnyExchange<double>> host_exchange(const ExchangeSettings&,
                                                            const AnyTransport&);

std::unique_ptr<AnyExchange<float>> device_exchange(const ExchangeSettings& settings,
                                                    const AnyTransport& transport) {
  return std::make_unique<Exchange<float, DeviceSpace, AnyTransport>>(settings, transport,
                                                                      new_instance());
}

#ifdef QCOMM_TEST_NCCL
std::unique_ptr<AnyExchange<float>> device_exchange(const ExchangeSettings& settings,
                                                    const DeviceNccl& transport) {
  return std::make_unique<Exchange<float, DeviceSpace, DeviceNccl>>(settings, transport,
                                                                    new_instance());
}
#endif

}  // namespace qcomm::test
