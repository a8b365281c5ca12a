#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "tables.hpp"

namespace dlrm {

/// What one rank has sent to the others in one direction.
struct Flow {
  double raw_bytes = 0;  ///< As a float32 row for every look-up.
  double wire_bytes = 0;

  [[nodiscard]] double ratio() const { return raw_bytes / wire_bytes; }
  Flow operator+(Flow other) const {
    return {raw_bytes + other.raw_bytes, wire_bytes + other.wire_bytes};
  }
  Flow operator-(Flow other) const { return *this + Flow{-other.raw_bytes, -other.wire_bytes}; }
};

struct Traffic {
  Flow forward;
  Flow backward;
};

/// Takes rows from their owners to the ranks that look them up, and their gradients back. Both
/// calls are collective over MPI_COMM_WORLD.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// `rows` has its size already.
  virtual void forward(const Tables& tables, const Ids& ids, Rows& rows) = 0;
  /// Follows `forward`. The result is empty for others' tables, and valid until the next call.
  virtual ByTable<SparseGradient> backward(const Rows& gradients) = 0;

  Traffic traffic;
  ByTable<Traffic> table_traffic;  ///< Only qcomm's exchange counts it.
};

/// The settings of qcomm::FrequencyAware that this example varies. Bounds are shares of the largest
/// magnitude in a table's typical row, and 0 is exact.
struct Compression {
  double forward_bound = 0.08;
  double backward_bound = 0.08;
  bool uniform = false;   ///< Hot rows get the same bound as cold ones.
  bool absolute = false;  ///< The bounds are the same numbers in every table.
  bool compact = false;   ///< Entropy coding in place of bit packing.
  /// Bounds start twice as loose, and tighten over this many steps.
  std::size_t tighten_steps = 0;
  std::uint64_t seed = 0;
};

std::unique_ptr<Exchange> qcomm_exchange(const Tables& tables, const Compression& compression);

/// Adds a buffer over all ranks, with qcomm::Allreduce.
using DenseSum = std::function<void(std::span<float>)>;
DenseSum qcomm_sum();

}  // namespace dlrm
