#include "dlrm/plain_exchange.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <qcomm/detail/exec/tiles/cast.hpp>
#include <span>
#include <utility>
#include <vector>

#include "allreduce/world.hpp"

namespace bench {
namespace {

using dlrm::table_count;
using dlrm::width;

struct Float32Row {
  std::array<float, width> values;

  void encode(const float* row) { std::copy_n(row, width, values.begin()); }
  [[nodiscard]] float operator[](std::size_t k) const { return values[k]; }
};

struct Fp16Row {
  using Half = qcomm::detail::Binary16;
  std::array<Half::Code, width> codes;

  void encode(const float* row) { std::transform(row, row + width, codes.begin(), Half::narrow); }
  [[nodiscard]] float operator[](std::size_t k) const { return Half::widen(codes[k]); }
};

struct Int8Row {
  std::array<std::uint8_t, width> codes;
  float scale;
  float offset;

  void encode(const float* row) {
    const auto [least, most] = std::ranges::minmax(std::span{row, width});
    offset = least;
    scale = (most - least) / 255;
    const float step = scale > 0 ? scale : 1;
    for (std::size_t k = 0; k < width; ++k) {
      codes[k] = static_cast<std::uint8_t>(std::min((row[k] - least) / step + 0.5F, 255.0F));
    }
  }
  [[nodiscard]] float operator[](std::size_t k) const {
    return offset + scale * static_cast<float>(codes[k]);
  }
};

/// Both buffers hold the items of rank 0, then those of rank 1, and so on.
template <class Item>
void all_to_all(const std::vector<Item>& sent, const std::vector<int>& send_counts,
                std::vector<Item>& received, const std::vector<int>& receive_counts) {
  const auto offsets_of = [](const std::vector<int>& counts) {
    std::vector<int> offsets{0};
    for (const int count : counts) offsets.push_back(offsets.back() + count);
    return offsets;
  };
  const std::vector<int> receive_offsets = offsets_of(receive_counts);
  received.resize(static_cast<std::size_t>(receive_offsets.back()));
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(sizeof(Item), MPI_BYTE, &type);
  MPI_Type_commit(&type);
  MPI_Alltoallv(sent.data(), send_counts.data(), offsets_of(send_counts).data(), type,
                received.data(), receive_counts.data(), receive_offsets.data(), type,
                MPI_COMM_WORLD);
  MPI_Type_free(&type);
}

struct Request {
  std::uint32_t table;
  std::uint32_t id;
};

template <class Row>
class PlainExchange : public dlrm::Exchange {
 public:
  void forward(const dlrm::Tables& tables, const dlrm::Ids& ids, dlrm::Rows& rows) override {
    send_requests(tables, ids);
    served_rows_.resize(served_.size());
    for (std::size_t i = 0; i < served_.size(); ++i) {
      served_rows_[i].encode(&tables[served_[i].table].weights[served_[i].id * width]);
    }
    all_to_all(served_rows_, served_counts_, asked_rows_, asked_counts_);
    traffic.forward = traffic.forward + flow_of(served_counts_);

    for_each_lookup([&](std::size_t t, std::size_t sample, const Row& row) {
      float* const output = &rows[t][sample * width];
      if (owners_[t] == rank_) {
        const auto id = static_cast<std::size_t>(ids[t][sample]);
        std::copy_n(&tables[t].weights[id * width], width, output);
      } else {
        for (std::size_t k = 0; k < width; ++k) output[k] = row[k];
      }
    });
  }

  dlrm::ByTable<dlrm::SparseGradient> backward(const dlrm::Rows& gradients) override {
    for (Sums& sums : sums_) sums.clear();
    for_each_lookup([&](std::size_t t, std::size_t sample, Row& row) {
      const float* const gradient = &gradients[t][sample * width];
      if (owners_[t] == rank_) {
        sums_[t].add(static_cast<std::size_t>((*ids_)[t][sample]), gradient);
      } else {
        row.encode(gradient);
      }
    });
    all_to_all(asked_rows_, asked_counts_, served_rows_, served_counts_);
    traffic.backward = traffic.backward + flow_of(asked_counts_);
    for (std::size_t i = 0; i < served_.size(); ++i) {
      sums_[served_[i].table].add(served_[i].id, served_rows_[i]);
    }

    dlrm::ByTable<dlrm::SparseGradient> result;
    for (std::size_t t = 0; t < table_count; ++t) result[t] = {sums_[t].ids, sums_[t].rows};
    return result;
  }

 private:
  /// One table's gradients, added by id.
  struct Sums {
    std::vector<std::int64_t> ids;
    std::vector<float> rows;
    std::vector<std::size_t> ends;  // For each id, where its row ends; 0 if it has none.

    void clear() {
      for (const std::int64_t id : ids) ends[static_cast<std::size_t>(id)] = 0;
      ids.clear();
      rows.clear();
    }

    template <class Values>
    void add(std::size_t id, const Values& values) {
      if (id >= ends.size()) ends.resize(id + 1);
      if (ends[id] == 0) {
        ids.push_back(static_cast<std::int64_t>(id));
        rows.resize(ends[id] = ids.size() * width);
      }
      float* const sum = &rows[ends[id] - width];
      for (std::size_t k = 0; k < width; ++k) sum[k] += values[k];
    }
  };

  void send_requests(const dlrm::Tables& tables, const dlrm::Ids& ids) {
    ids_ = &ids;
    std::ranges::transform(tables, owners_.begin(), &dlrm::Table::owner);
    std::ranges::fill(asked_counts_, 0);
    std::vector<Request> asked;
    for (const std::size_t t : tables_by_owner()) {
      if (owners_[t] == rank_) continue;
      asked_counts_[static_cast<std::size_t>(owners_[t])] += static_cast<int>(ids[t].size());
      for (const std::int32_t id : ids[t]) {
        asked.push_back({static_cast<std::uint32_t>(t), static_cast<std::uint32_t>(id)});
      }
    }
    MPI_Alltoall(asked_counts_.data(), 1, MPI_INT, served_counts_.data(), 1, MPI_INT,
                 MPI_COMM_WORLD);
    all_to_all(asked, asked_counts_, served_, served_counts_);
  }

  [[nodiscard]] dlrm::ByTable<std::size_t> tables_by_owner() const {
    dlrm::ByTable<std::size_t> order;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [this](std::size_t t) { return std::pair{owners_[t], t}; });
    return order;
  }

  /// Visits this rank's look-ups, each with its place in the messages if it has one.
  template <class Visit>
  void for_each_lookup(const Visit& visit) {
    Row unused{};
    auto row = asked_rows_.begin();
    for (const std::size_t t : tables_by_owner()) {
      for (std::size_t sample = 0; sample < (*ids_)[t].size(); ++sample) {
        visit(t, sample, owners_[t] == rank_ ? unused : *row++);
      }
    }
  }

  static dlrm::Flow flow_of(const std::vector<int>& counts) {
    const double rows = std::accumulate(counts.begin(), counts.end(), 0.0);
    return {.raw_bytes = rows * sizeof(Float32Row), .wire_bytes = rows * sizeof(Row)};
  }

  int rank_ = world_rank();
  const dlrm::Ids* ids_ = nullptr;
  dlrm::ByTable<int> owners_{};
  // What this rank asks of the owners, and what it serves as an owner.
  std::vector<int> asked_counts_ = std::vector<int>(static_cast<std::size_t>(world_size()));
  std::vector<int> served_counts_ = asked_counts_;
  std::vector<Request> served_;
  std::vector<Row> asked_rows_;
  std::vector<Row> served_rows_;
  dlrm::ByTable<Sums> sums_;
};

class NoEmbeddings : public dlrm::Exchange {
 public:
  void forward(const dlrm::Tables& /*tables*/, const dlrm::Ids& /*ids*/,
               dlrm::Rows& rows) override {
    for (std::vector<float>& values : rows) std::ranges::fill(values, 0.0F);
  }
  dlrm::ByTable<dlrm::SparseGradient> backward(const dlrm::Rows& /*gradients*/) override {
    return {};
  }
};

}  // namespace

std::unique_ptr<dlrm::Exchange> plain_exchange(RowFormat format) {
  if (format == RowFormat::fp16) return std::make_unique<PlainExchange<Fp16Row>>();
  if (format == RowFormat::int8) return std::make_unique<PlainExchange<Int8Row>>();
  return std::make_unique<PlainExchange<Float32Row>>();
}

std::unique_ptr<dlrm::Exchange> no_embeddings() { return std::make_unique<NoEmbeddings>(); }

}  // namespace bench
