#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <qcomm/detail/embedding/requester.hpp>
#include <vector>

namespace qcomm::detail {

class AnyEngine {
 public:
  AnyEngine() = default;
  AnyEngine(const AnyEngine&) = delete;
  AnyEngine& operator=(const AnyEngine&) = delete;
  virtual ~AnyEngine() = default;

  [[nodiscard]] virtual const void* kind() const = 0;
  [[nodiscard]] virtual std::size_t bytes() const = 0;
  [[nodiscard]] virtual std::vector<Bytes> save() const = 0;
  virtual void load(std::span<const Bytes> arrays) = 0;
};

/// The memory of an `EmbeddingExchange`, for the element type and the space of its first call.
template <class T, class Space>
class Engine final : public AnyEngine {
 public:
  static constexpr char tag = 0;

  /// What a forward call leaves for the backward one.
  struct Batch {
    Batch(const Space& space, const TableSet& tables)
        : forward{space},
          backward{space},
          requester{tables},
          owner{tables},
          results(tables.size()) {}

    Launcher<Space> forward;
    Launcher<Space> backward;
    Requester<T, Space> requester;
    Owner<T, Space> owner;
    std::vector<RowGradients<T>> results;
    bool is_complete = false;
  };

  Engine(Space space, const TableSet& tables, std::size_t counters)
      : space_{std::move(space)}, tables_{&tables}, history_{space_, tables, counters} {}

  [[nodiscard]] const void* kind() const override { return &tag; }

  [[nodiscard]] std::size_t bytes() const override {
    std::size_t total = history_.bytes();
    for (const auto& [slot, batch] : batches_)
      total += batch.forward.bytes() + batch.backward.bytes();
    return total;
  }

  [[nodiscard]] std::vector<Bytes> save() const override { return history_.save(space_); }
  void load(std::span<const Bytes> arrays) override { history_.load(space_, arrays); }

  [[nodiscard]] History<Space>& history() { return history_; }

  Batch& begin_forward(std::int64_t slot) {
    Batch& batch = batches_.try_emplace(slot, space_, *tables_).first->second;
    batch.is_complete = false;
    batch.forward.reset();
    return batch;
  }

  Batch& begin_backward(std::int64_t slot) {
    const auto found = batches_.find(slot);
    if (found == batches_.end() || !found->second.is_complete) {
      throw InvalidArgument(
          text("slot ", slot, " has no batch; a forward call must succeed first"));
    }
    found->second.backward.reset();
    return found->second;
  }

 private:
  Space space_;
  const TableSet* tables_;
  History<Space> history_;
  std::map<std::int64_t, Batch> batches_;
};

}  // namespace qcomm::detail
