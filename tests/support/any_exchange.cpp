#include "support/any_exchange.hpp"

#include <list>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <type_traits>

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;

template <class T, class Space, class Transport>
class Exchange final : public AnyExchange<T> {
  using B = detail::Backend<Space>;

 public:
  Exchange(const ExchangeSettings& settings, const Transport& transport, const Space& space)
      : space_{space},
        exchange_{settings.tables, settings.forward, settings.backward, transport, space} {}

  void forward(Batch<T>& batch, const CallOptions& options) override {
    std::list<Mirror<T, Space>> values;
    std::list<Mirror<std::int64_t, Space>> ids;
    std::list<Mirror<std::int32_t, Space>> offsets;
    std::vector<Lookup<T, Space>> lookups;
    for (TableBatch<T>& table : batch) {
      lookups.push_back({copy(values, table.weights), copy(ids, table.ids),
                         copy(offsets, table.offsets), copy(values, table.output),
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
    std::vector<decltype(copy(values, batch[0].gradient))> gradients;
    for (TableBatch<T>& table : batch) gradients.push_back(copy(values, table.gradient));
    const auto summed = exchange_.backward(gradients, options);
    for (std::size_t t = 0; t < batch.size(); ++t) {
      batch[t].summed_ids = fetch(summed[t].ids);
      batch[t].summed = fetch(summed[t].rows);
    }
  }

  [[nodiscard]] Stats stats() const override { return exchange_.stats(); }
  [[nodiscard]] TableStats table_stats(std::size_t table) const override {
    return exchange_.table_stats(table);
  }

 private:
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
