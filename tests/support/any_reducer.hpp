#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace qcomm::test {

/// Any reducer, chosen at run time.
class AnyReducer {
 public:
  template <class R>
    requires(!std::same_as<R, AnyReducer>) && Reducer<R>
  AnyReducer(const R& reducer)
      : name_{reducer.describe()},
        shards_{[reducer](int ranks, std::size_t count) { return reducer.shards(ranks, count); }},
        parent_{[reducer](Shard shard, int rank) { return reducer.parent(shard, rank); }} {}

  [[nodiscard]] std::string describe() const { return name_; }
  [[nodiscard]] int shards(int ranks, std::size_t count) const { return shards_(ranks, count); }
  [[nodiscard]] int parent(Shard shard, int rank) const { return parent_(shard, rank); }

 private:
  std::string name_;
  std::function<int(int, std::size_t)> shards_;
  std::function<int(Shard, int)> parent_;
};

}  // namespace qcomm::test
