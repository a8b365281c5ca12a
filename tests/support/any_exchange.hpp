#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/collectives/options.hpp>
#include <qcomm/collectives/tables.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/core/stats.hpp>
#include <vector>

#include "device/device_allreduce.hpp"
#include "support/any_transport.hpp"

namespace qcomm::test {

/// One rank's buffers for one table, in host memory.
template <class T>
struct TableBatch {
  std::vector<T> weights{};
  std::vector<std::int64_t> ids{};
  std::vector<std::int32_t> offsets{};
  std::vector<T> frequencies{};
  std::vector<T> output{};
  std::vector<T> bounds{};
  std::vector<T> gradient{};
  std::vector<std::int64_t> summed_ids{};  ///< These two are what `backward` returned.
  std::vector<T> summed{};
};

template <class T>
using Batch = std::vector<TableBatch<T>>;

struct ExchangeSettings {
  std::vector<Table> tables;
  FrequencyAware forward{};
  FrequencyAware backward{};
  bool by_columns = false;  ///< Whether weights, outputs and gradients lie as in `LayoutLeft`.
};

/// An `EmbeddingExchange` that works on copies of a batch, and copies them back even if it throws.
template <class T>
struct AnyExchange {
  virtual ~AnyExchange() = default;
  virtual void forward(Batch<T>& batch, const CallOptions& options) = 0;
  virtual void backward(Batch<T>& batch, const CallOptions& options) = 0;
  virtual void reset(std::int64_t slot) = 0;
  virtual void load(const std::vector<std::byte>& state) = 0;
  virtual void load_all(const std::vector<std::vector<std::byte>>& states) = 0;
  [[nodiscard]] virtual std::vector<std::byte> save() const = 0;
  [[nodiscard]] virtual Stats stats() const = 0;
  [[nodiscard]] virtual TableStats table_stats(std::size_t table) const = 0;
};

template <class T>
std::unique_ptr<AnyExchange<T>> host_exchange(const ExchangeSettings& settings,
                                              const AnyTransport& transport);

std::unique_ptr<AnyExchange<float>> device_exchange(const ExchangeSettings& settings,
                                                    const AnyTransport& transport);

#ifdef QCOMM_TEST_NCCL
std::unique_ptr<AnyExchange<float>> device_exchange(const ExchangeSettings& settings,
                                                    const DeviceNccl& transport);
#endif

}  // namespace qcomm::test
