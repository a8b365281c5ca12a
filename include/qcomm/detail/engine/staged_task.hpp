#pragma once

#include <exception>
#include <memory>
#include <qcomm/detail/engine/core.hpp>
#include <qcomm/detail/engine/staging.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

inline std::string_view action_of(Operation operation) {
  return operation == Operation::sum ? "sum" : "mean";
}

/// An allreduce of a copy of the caller's tensors.
template <class Core, class T, class Space>
class StagedTask final : public Task {
 public:
  static constexpr char tag = 0;

  StagedTask(Core& core, Space space) : core_{&core}, staging_{std::move(space)} {}

  [[nodiscard]] const void* kind() const override { return &tag; }
  [[nodiscard]] std::size_t bytes() const override { return staging_.bytes(); }

  /// A fault is kept for the call, which tells it to every rank.
  template <class X, class PlanFor>
  void load(Operation operation, X& x, const CallOptions& options, const PlanFor& plan_for) {
    operation_ = operation;
    options_ = options;
    fault_ = error = nullptr;
    try {
      staging_.gather(x);
      check_buffer(Buffer<T>{staging_.values(), {}}, options.shape);
      plan_ = &plan_for(staging_.values().size());
    } catch (const std::exception&) {
      fault_ = std::current_exception();
    }
  }

  Outcome execute(Driver* driver) override {
    const Scope scope{*core_, driver};
    if constexpr (Backend<Space>::is_device) {
      if (driver != nullptr) StreamAccess<Space>::select_device();
    }
    Signature signature = staging_.signature();
    signature.action = action_of(operation_);
    signature.shape = options_.shape;
    return core_->template run<Space, T>({.operation = operation_,
                                          .signature = signature,
                                          .view_shape = staging_.view_shape(),
                                          .input = staging_.values(),
                                          .output = staging_.values(),
                                          .limit = staging_.limit(),
                                          .plan = plan_},
                                         options_, [this](Job<T>& /*job*/) {
                                           if (fault_) std::rethrow_exception(fault_);
                                         });
  }

  void deliver() override {
    require_kokkos();
    staging_.scatter();
  }

 private:
  struct Scope {
    Scope(Core& given, Driver* driver) : core{&given} { core->session.set_driver(driver); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      core->session.set_driver(nullptr);
      core->publish();
    }

    Core* core;
  };

  Core* core_;
  Staging<T, Space> staging_;
  Operation operation_ = Operation::sum;
  CallOptions options_;
  const Plan* plan_ = nullptr;
  std::exception_ptr fault_;
};

/// Tasks and their memory, which are used again once nothing refers to them.
template <class Instance>
class TaskPool {
 public:
  explicit TaskPool([[maybe_unused]] Instance instance) {
    if constexpr (!std::is_same_v<Instance, FollowBuffer>)
      instance_.reset(new Instance{std::move(instance)});
  }

  template <class T, class Space, class Core>
  std::shared_ptr<StagedTask<Core, T, Space>> take(Core& core) {
    using Wanted = StagedTask<Core, T, Space>;
    require_kokkos();
    for (const std::shared_ptr<Task>& task : tasks_) {
      if (task->kind() == &Wanted::tag && !task->is_queued && !task->is_claimed) {
        return std::static_pointer_cast<Wanted>(task);
      }
    }
    std::shared_ptr<Wanted> task{new Wanted{core, space<Space>()}, DeleteWhileKokkosRuns<Wanted>{}};
    tasks_.push_back(task);
    return task;
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const std::shared_ptr<Task>& task : tasks_) total += task->bytes();
    return total;
  }

  void clear() { tasks_.clear(); }

 private:
  template <class Space>
  [[nodiscard]] Space space() const {
    if constexpr (std::is_same_v<Instance, FollowBuffer>) {
      return Space{};
    } else {
      return *instance_;
    }
  }

  KokkosOwned<Instance> instance_;
  std::vector<std::shared_ptr<Task>> tasks_;
};

}  // namespace qcomm::detail
