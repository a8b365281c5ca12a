#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/collectives/options.hpp>
#include <qcomm/core/stats.hpp>
#include <span>
#include <string>
#include <utility>

#include "support/any_collectives.hpp"
#include "support/any_transport.hpp"
#include "support/stack.hpp"

namespace qcomm::test {

/// An `Allreduce` of any stack. Each compressor takes seconds to compile, so tests share the one
/// instantiation behind this class.
class AnyAllreduce {
 public:
  /// `reduce` works on `memory` less `margin` values at each end. An implementation for a device
  /// copies all of `memory` there and back, so that the margins show writes out of bounds.
  struct Interface {
    virtual ~Interface() = default;
    virtual Outcome reduce(Operation operation, std::span<float> memory, std::size_t margin,
                           const CallOptions& options) = 0;
    virtual Outcome reduce(Operation operation, std::span<double> memory, std::size_t margin,
                           const CallOptions& options) = 0;
    virtual void flush() = 0;
    virtual void close() = 0;
    [[nodiscard]] virtual Stats stats() const = 0;
    [[nodiscard]] virtual std::string describe() const = 0;
  };

  /// Works in place on the caller's host memory. Throws what `Allreduce` would.
  AnyAllreduce(const Stack& stack, const AnyTransport& transport);

  explicit AnyAllreduce(std::unique_ptr<Interface> held) : held_{std::move(held)} {}

  Outcome sum(std::span<float> values, const CallOptions& options = {}) {
    return held_->reduce(Operation::sum, values, 0, options);
  }
  Outcome sum(std::span<double> values, const CallOptions& options = {}) {
    return held_->reduce(Operation::sum, values, 0, options);
  }
  Outcome mean(std::span<float> values, const CallOptions& options = {}) {
    return held_->reduce(Operation::mean, values, 0, options);
  }
  Outcome mean(std::span<double> values, const CallOptions& options = {}) {
    return held_->reduce(Operation::mean, values, 0, options);
  }

  template <class T>
  Outcome reduce(Operation operation, std::span<T> memory, std::size_t margin = 0) {
    return held_->reduce(operation, memory, margin, {});
  }

  void flush() { held_->flush(); }
  void close() { held_->close(); }
  [[nodiscard]] Stats stats() const { return held_->stats(); }
  [[nodiscard]] std::string describe() const { return held_->describe(); }

 private:
  std::unique_ptr<Interface> held_;
};

/// Defined in host_allreduce.hpp, and instantiated once for each compressor in host_*.cpp.
template <class C>
struct OnHost {
  static AnyAllreduce allreduce(const C& compressor, const AnyReducer& reducer,
                                const AnyTransport& transport);
  static std::unique_ptr<AnyCollectives> collectives(const C& compressor, const AnyReducer& reducer,
                                                     const AnyTransport& transport);
};

}  // namespace qcomm::test
