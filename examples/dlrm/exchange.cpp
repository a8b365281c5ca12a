// The only file of the example that uses qcomm's collectives.

#include "exchange.hpp"

#include <mpi.h>

#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/cub_sort.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/transports/mpi.hpp>
#include <utility>
#include <vector>

namespace dlrm {
namespace {

qcomm::FrequencyAware compressor_for(double bound, const Compression& compression) {
  qcomm::FrequencyAware compressor{.cold = bound, .seed = compression.seed};
  if (compression.uniform) compressor.hot = bound;
  if (compression.absolute) compressor.scale = qcomm::BoundScale::absolute;
  if (compression.compact) compressor.effort = qcomm::Effort::compact;
  compressor.loose_start = compression.tighten_steps > 0 ? 2 : 1;
  if (compression.tighten_steps > 0) compressor.tighten_steps = compression.tighten_steps;
  return compressor;
}

auto connect(const Tables& tables, const Compression& compression) {
  std::vector<qcomm::Table> layout;
  for (const Table& table : tables) {
    layout.push_back(
        {.name = table.name, .rows = table.rows, .width = width, .owner = table.owner});
  }
  return qcomm::EmbeddingExchange{layout, compressor_for(compression.forward_bound, compression),
                                  compressor_for(compression.backward_bound, compression),
                                  qcomm::MpiTransport{MPI_COMM_WORLD}};
}

template <class Stats>
Flow flow_of(const Stats& stats) {
  return {static_cast<double>(stats.raw_bytes), static_cast<double>(stats.wire_bytes)};
}

class QcommExchange : public Exchange {
 public:
  QcommExchange(const Tables& tables, const Compression& compression)
      : exchange_{connect(tables, compression)} {}

  void forward(const Tables& tables, const Ids& ids, Rows& rows) override {
    lookups_.clear();
    for (std::size_t t = 0; t < table_count; ++t) {
      lookups_.push_back({.weights = tables[t].weights, .ids = ids[t], .output = rows[t]});
    }
    exchange_.forward(lookups_);
    traffic.forward = flow_of(exchange_.stats()) - traffic.backward;
    read_table_stats();
  }

  ByTable<SparseGradient> backward(const Rows& gradients) override {
    gradients_.assign(gradients.begin(), gradients.end());
    const auto summed = exchange_.backward(gradients_);
    traffic.backward = flow_of(exchange_.stats()) - traffic.forward;
    read_table_stats();

    ByTable<SparseGradient> result;
    for (std::size_t t = 0; t < table_count; ++t) result[t] = {summed[t].ids, summed[t].rows};
    return result;
  }

 private:
  void read_table_stats() {
    for (std::size_t t = 0; t < table_count; ++t) {
      const qcomm::TableStats stats = exchange_.table_stats(t);
      table_traffic[t] = {flow_of(stats.forward), flow_of(stats.backward)};
    }
  }

  decltype(connect({}, {})) exchange_;
  std::vector<qcomm::Lookup<float>> lookups_;
  std::vector<std::span<const float>> gradients_;
};

}  // namespace

std::unique_ptr<Exchange> qcomm_exchange(const Tables& tables, const Compression& compression) {
  return std::make_unique<QcommExchange>(tables, compression);
}

DenseSum qcomm_sum() {
  // Exact, so that any change in the loss is the embedding exchange's doing.
  qcomm::Allreduce allreduce{qcomm::Uncompressed{}, qcomm::ScatterReduce{},
                             qcomm::MpiTransport{MPI_COMM_WORLD}};
  return [shared = std::make_shared<decltype(allreduce)>(std::move(allreduce))](
             std::span<float> gradient) { shared->sum(gradient); };
}

}  // namespace dlrm
