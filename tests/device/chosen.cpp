#include "support/chosen.hpp"

#include <qcomm/any_allreduce.hpp>
#include <qcomm/testing/ranks.hpp>
#include <stdexcept>

#include "device/device_allreduce.hpp"
#include "device/threads_on_stream.hpp"
#include "support/kernels/shared.hpp"

#ifndef QCOMM_GPU
#include "device/nccl_double/ranks.hpp"
#endif

namespace qcomm::test {
namespace {

template <class Transport, class Space>
class Held final : public Chosen {
 public:
  Held(const std::string& stack, const Transport& transport, const Space& space)
      : space_{space}, allreduce_{stack, transport, space} {}

  Outcome reduce(Operation operation, std::vector<float>& values,
                 const CallOptions& options) override {
    if constexpr (detail::Backend<Space>::is_device) {
      const Mirror<float> mirror{space_, values, 1};
      const Outcome outcome = call(operation, mirror.view(), options);
      mirror.fetch();
      return outcome;
    } else {
      return call(operation, values, options);
    }
  }

  Outcome reduce([[maybe_unused]] Operation operation, [[maybe_unused]] std::vector<double>& values,
                 [[maybe_unused]] const CallOptions& options) override {
    if constexpr (detail::Backend<Space>::is_device) {
      throw std::logic_error{"a device's stacks are compiled for float only"};
    } else {
      return call(operation, values, options);
    }
  }

  [[nodiscard]] std::vector<std::byte> save() const override { return allreduce_.save(); }
  void load(const std::vector<std::byte>& bytes) override { allreduce_.load(bytes); }
  void reset(int slot) override { allreduce_.reset(slot); }
  [[nodiscard]] Stats stats() const override { return allreduce_.stats(); }
  [[nodiscard]] std::string describe() const override { return allreduce_.describe(); }

 private:
  template <class Buffer>
  Outcome call(Operation operation, Buffer&& buffer, const CallOptions& options) {
    return operation == Operation::sum ? allreduce_.sum(buffer, options)
                                       : allreduce_.mean(buffer, options);
  }

  Space space_;
  qcomm::AnyAllreduce<Transport, Space> allreduce_;
};

}  // namespace

std::unique_ptr<Chosen> choose(const std::string& stack, const AnyTransport& transport,
                               Where where) {
  using Host = Kokkos::DefaultHostExecutionSpace;
  if (where == Where::host)
    return std::make_unique<Held<AnyTransport, Host>>(stack, transport, Host{});
  return std::make_unique<Held<AnyTransport, DeviceSpace>>(stack, transport, new_instance());
}

void run_chosen(const std::string& stack, int ranks,
                const std::function<void(std::size_t, Chosen&)>& body, Where where) {
  constexpr std::chrono::seconds timeout{60};
  if (where == Where::nccl) {
    const auto run = [&]<class Transport>(const Transport& transport) {
      Held<Transport, DeviceSpace> allreduce{stack, transport, new_instance()};
      body(static_cast<std::size_t>(transport.rank()), allreduce);
    };
#ifdef QCOMM_GPU
    return testing::run_ranks(
        ranks, [&](const ThreadTransport& transport) { run(ThreadsOnStream{transport}); },
        {.timeout = timeout});
#else
    return nccl_double::run_ranks(ranks, {.timeout = timeout}, run);
#endif
  }
  testing::run_ranks(ranks,
                     [&](const ThreadTransport& transport) {
                       body(static_cast<std::size_t>(transport.rank()),
                            *choose(stack, transport, where));
                     },
                     {.timeout = timeout, .message_bytes = where == Where::host ? 700U : 9000U});
}

std::vector<std::string> staged_stacks() {
  return {"signs",
          "sparseqsgd/ring",
          "topk(0.05)/tree",
          "topk(0.2)+block(4)/ring",
          "lowrank(5)",
          "hadamard(256)+block(4)/hierarchical(2)",
          "hadamard(32)+qsgd(8)/tree",
          "ef+signs/ring",
          "ef+adaptive(3.5,group=1024)/ring",
          "ef+nofm(2,5)+block(4)",
          "ef+bounded(0.3)/ring",
          "ef+hadamard(64)+topk(0.3)+signs",
          "ef+lowrank(2)/ring"};
}

}  // namespace qcomm::test
