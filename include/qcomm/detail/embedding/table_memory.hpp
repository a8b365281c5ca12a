#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <qcomm/detail/embedding/requester.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

class AnyTableMemory {
 public:
  AnyTableMemory() = default;
  AnyTableMemory(const AnyTableMemory&) = delete;
  AnyTableMemory& operator=(const AnyTableMemory&) = delete;
  virtual ~AnyTableMemory() = default;

  [[nodiscard]] virtual std::size_t bytes() const = 0;
  virtual void reset(std::int64_t slot) = 0;
};

/// The slots of an `EmbeddingExchange`, for the element type and the space of its first call. What
/// lasts only for a call lies in the workspace, which all slots share.
template <class T, class Space>
class TableMemory final : public AnyTableMemory {
 public:
  /// What a forward call leaves for the backward one, and that for the caller.
  struct Batch {
    Batch(const Space& space, const TableSet& tables)
        : ids{space},
          sums{space},
          requester{tables, ids},
          owner{tables, ids},
          results(tables.size()) {}

    [[nodiscard]] std::size_t bytes() const { return ids.bytes() + sums.bytes(); }

    Launcher<Space> ids;   ///< Its memory lasts until the slot's next forward call.
    Launcher<Space> sums;  ///< And this until its next backward call.
    Requester<T, Space> requester;
    Owner<T, Space> owner;
    std::vector<RowGradients<T>> results;
    std::int64_t slot = 0;
    bool is_complete = false;
    bool is_waiting = false;  ///< For its backward call.
  };

  TableMemory(Space space, const TableSet& tables) : space_{std::move(space)}, tables_{&tables} {}

  [[nodiscard]] std::size_t bytes() const override {
    return other_bytes_ + (latest_ != nullptr ? latest_->bytes() : 0);
  }

  void reset(std::int64_t slot) override {
    const auto found = slots_.find(slot);
    if (found == slots_.end()) return;
    other_bytes_ = bytes() - found->second->bytes();
    latest_ = nullptr;
    list_of(*found->second).erase(found->second);
    slots_.erase(found);
  }

  Batch& begin_forward(std::int64_t slot) {
    const auto found = slots_.find(slot);
    Batch& batch = open(found != slots_.end() ? *found->second : add(slot));
    batch.is_complete = false;
    batch.ids.reset();
    return batch;
  }

  void end_forward(Batch& batch) {
    batch.is_complete = true;
    move_to_end(batch, true);
  }

  Batch& begin_backward(std::int64_t slot) {
    const auto found = slots_.find(slot);
    if (found == slots_.end() || !found->second->is_complete) {
      throw InvalidArgument(text("slot ", slot, " has no batch; a forward call must succeed first",
                                 ", and again once ", finished_kept,
                                 " other slots have had a backward call after this one's"));
    }
    return open(*found->second);
  }

  void end_backward(Batch& batch) { move_to_end(batch, false); }

 private:
  using List = std::list<Batch>;

  /// A slot is kept until so many others have had a backward call after its own. So a program can
  /// run some micro-batches before it reads their results.
  static constexpr std::size_t finished_kept = 8;

  List& list_of(const Batch& batch) { return batch.is_waiting ? waiting_ : finished_; }

  /// Only the batch that was opened last may change its size.
  Batch& open(Batch& batch) {
    other_bytes_ = bytes() - batch.bytes();
    latest_ = &batch;
    return batch;
  }

  void move_to_end(Batch& batch, bool is_waiting) {
    List& from = list_of(batch);
    batch.is_waiting = is_waiting;
    List& to = list_of(batch);
    to.splice(to.end(), from, slots_.at(batch.slot));
  }

  /// The new slot is the first to be reused, in case its forward call is refused.
  Batch& add(std::int64_t slot) {
    if (finished_.size() > finished_kept) {
      auto entry = slots_.extract(finished_.front().slot);
      entry.key() = slot;
      slots_.insert(std::move(entry));
    } else {
      List fresh;
      fresh.emplace_back(space_, *tables_);
      slots_.emplace(slot, fresh.begin());
      finished_.splice(finished_.begin(), fresh);
    }
    finished_.front().slot = slot;
    return finished_.front();
  }

  Space space_;
  const TableSet* tables_;
  List waiting_;
  List finished_;  // In the order in which new slots take them over.
  std::map<std::int64_t, typename List::iterator> slots_;
  const Batch* latest_ = nullptr;
  std::size_t other_bytes_ = 0;
};

}  // namespace qcomm::detail
