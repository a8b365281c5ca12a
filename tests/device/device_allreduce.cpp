#include "device/device_allreduce.hpp"

#include <memory>
#include <qcomm/collectives/allreduce.hpp>
#include <stdexcept>
#include <type_traits>
#include <variant>

#include "device/through_host.hpp"
#include "support/collective_set.hpp"

namespace qcomm::test {
namespace {

template <class C, class Transport>
class DeviceAllreduce final : public AnyAllreduce::Interface {
 public:
  DeviceAllreduce(const C& compressor, const AnyReducer& reducer, const Transport& transport)
      : allreduce_{compressor, reducer, transport, instance_},
        aligned_{transport.rank() % 2 == 0} {}

  Outcome reduce(Operation operation, std::span<float> memory, std::size_t margin,
                 const CallOptions& options) override {
    return reduce_copy(operation, memory, margin, options);
  }

  Outcome reduce(Operation operation, std::span<double> memory, std::size_t margin,
                 const CallOptions& options) override {
    return reduce_copy(operation, memory, margin, options);
  }

  void flush() override { allreduce_.flush(); }
  void close() override { allreduce_.close(); }
  [[nodiscard]] Stats stats() const override { return allreduce_.stats(); }
  [[nodiscard]] std::string describe() const override { return allreduce_.describe(); }

 private:
  template <class T>
  Outcome reduce_copy(Operation operation, std::span<T> memory, std::size_t margin,
                      const CallOptions& options) {
    // Every other rank's buffer is aligned for wide accesses, so that both paths run.
    const Mirror<T> mirror{instance_, memory, 4 - margin % 4 + (aligned_ ? 0 : 1)};
    const Outcome outcome = operation == Operation::sum
                                ? allreduce_.sum(mirror.view(margin), options)
                                : allreduce_.mean(mirror.view(margin), options);
    mirror.fetch();
    return outcome;
  }

  DeviceSpace instance_ = new_instance();
  Allreduce<C, AnyReducer, Transport, DeviceSpace> allreduce_;
  bool aligned_;
};

template <class C, class Transport>
class DeviceCollectives final : public AnyCollectives {
 public:
  DeviceCollectives(const C& compressor, const AnyReducer& reducer, const Transport& transport)
      : set_{compressor, reducer, transport, instance_} {}

  Outcome perform(const Request& request, std::span<float> memory) override {
    const Mirror<float> mirror{instance_, memory};
    const auto view = [&](const Region& region) {
      return DeviceView<float>{mirror.values().data() + region.first, region.count};
    };
    try {
      const Outcome outcome = set_.perform(request, view(request.input), view(request.output));
      mirror.fetch();
      return outcome;
    } catch (const Error&) {
      detail::Backend<DeviceSpace>::fence(instance_);
      mirror.fetch();
      throw;
    }
  }

  Outcome perform(const Request& /*request*/, std::span<double> /*memory*/) override {
    throw std::logic_error{"a device's collectives are compiled for float only"};
  }

 private:
  DeviceSpace instance_ = new_instance();
  CollectiveSet<C, Transport, DeviceSpace> set_;
};

template <class C>
C for_device(const C& compressor) {
  return compressor;
}

ThroughHost<Truncated> for_device(const Truncated& compressor) { return {compressor}; }
ThroughHost<Sparse> for_device(const Sparse& compressor) { return {compressor}; }

template <class Transport>
AnyAllreduce make(const Stack& stack, const Transport& transport) {
  return std::visit(
      [&](const auto& compressor) {
        using Made = DeviceAllreduce<decltype(for_device(compressor)), Transport>;
        return AnyAllreduce{
            std::make_unique<Made>(for_device(compressor), stack.reducer, transport)};
      },
      stack.compressor);
}

template <class Transport>
std::unique_ptr<AnyCollectives> make_all(const Stack& stack, const Transport& transport) {
  return std::visit(
      [&]<class C>(const C& compressor) -> std::unique_ptr<AnyCollectives> {
        if constexpr (std::is_same_v<C, BlockQuantizer> || std::is_same_v<C, GlobalQsgd> ||
                      std::is_same_v<C, ErrorBounded> || std::is_same_v<C, Sparse>) {
          using Made = DeviceCollectives<decltype(for_device(compressor)), Transport>;
          return std::make_unique<Made>(for_device(compressor), stack.reducer, transport);
        } else {
          throw std::logic_error{compressor.describe() + " is not among device_compressors()"};
        }
      },
      stack.compressor);
}

}  // namespace

AnyAllreduce device_allreduce(const Stack& stack, const AnyTransport& transport) {
  return make(stack, transport);
}

std::unique_ptr<AnyCollectives> device_collectives(const Stack& stack,
                                                   const AnyTransport& transport) {
  return make_all(stack, transport);
}

#ifdef QCOMM_TEST_NCCL
std::unique_ptr<AnyCollectives> device_collectives(const Stack& stack,
                                                   const DeviceNccl& transport) {
  return make_all(stack, transport);
}

AnyAllreduce device_allreduce(const Stack& stack, const DeviceNccl& transport) {
  return make(stack, transport);
}
#endif

}  // namespace qcomm::test
