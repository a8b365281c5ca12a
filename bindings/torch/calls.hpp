#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <qcomm/core/stats.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <qcomm/transports/detail/group_transport.hpp>
#include <span>
#include <string>
#include <vector>

// qcomm's calls for tensors whose type and place are known only at run time. calls.cpp knows
// nothing of Python, and module.cpp nothing of Kokkos.

namespace qcomm::python {

enum class Dtype { float32, float64, float16, bfloat16 };

/// Contiguous values, as a matrix.
struct Tensor {
  std::uintptr_t address;
  Dtype dtype;
  int device;  ///< The GPU's number, or -1 for the host.
  std::size_t rows;
  std::size_t columns;
};

/// The `Group` of a `GroupTransport`.
struct Group {
  using Work = std::shared_ptr<void>;

  int rank;
  int size;
  std::function<Work(std::span<const Send>, std::span<const Receive>, int tag)> start;
  std::function<void(const Work&, detail::Seconds)> wait;
  std::function<void(std::array<double, 2>&)> largest;
};

using Transport = detail::GroupTransport<Group>;
using Bytes = std::vector<std::byte>;
using Callback = std::function<void(const std::exception_ptr&)>;

class Collective {
 public:
  /// An allreduce, or else a reduce-scatter.
  static std::unique_ptr<Collective> make(const std::string& stack, const Transport& transport,
                                          bool scatters);

  Collective() = default;
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  /// An allreduce works on a list in place. A reduce-scatter takes the input and the output. With a
  /// callback, the call is only started.
  virtual void reduce(const std::vector<Tensor>& tensors, bool mean, int slot,
                      const Callback& done) = 0;

  /// Waits for the calls that were started, and their callbacks. It starts no call of its own.
  virtual void finish() = 0;

  [[nodiscard]] virtual bool keeps_state() const = 0;
  [[nodiscard]] virtual std::string describe() const = 0;
  [[nodiscard]] virtual Stats stats() const = 0;
  [[nodiscard]] virtual Bytes save() const = 0;
  virtual void load(std::span<const std::byte> state) = 0;
  virtual void load_all(const std::vector<std::span<const std::byte>>& states) = 0;
  virtual void rescale(double factor) = 0;
};

class Store {
 public:
  static std::unique_ptr<Store> make(const std::string& stack);

  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  /// Owns a stored tensor.
  struct Handle {
    std::shared_ptr<void> stored;
  };

  virtual Handle put(const Tensor& tensor) = 0;
  virtual void read(const Handle& handle, const Tensor& output) = 0;
  [[nodiscard]] virtual std::size_t stored_bytes() const = 0;
  [[nodiscard]] virtual std::size_t held_bytes() const = 0;
};

/// It gets the number of ranks that saved the array, and may return one of another length.
using ChangeResiduals =
    std::function<Bytes(std::int64_t slot, std::uint64_t ranks, std::size_t value_bytes,
                        std::span<const std::byte> array)>;

/// Returns a saved state in which `change` has replaced each array of residuals.
Bytes with_residuals(std::span<const std::byte> state, const ChangeResiduals& change);

Bytes compress(const std::string& stack, const Tensor& tensor,
               const std::vector<std::size_t>& extents);
void decompress(std::span<const std::byte> stream, const Tensor& output);
StreamInfo inspect(std::span<const std::byte> stream);

/// Whether this build can work on GPU memory.
bool has_gpu();

}  // namespace qcomm::python
