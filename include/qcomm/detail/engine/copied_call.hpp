#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <qcomm/detail/engine/call.hpp>
#include <qcomm/detail/engine/packer.hpp>
#include <qcomm/detail/engine/worker.hpp>
#include <qcomm/detail/util/process.hpp>
#include <span>

namespace qcomm::detail {

/// A call on a copy of the caller's tensors, side by side as values of `T`. Lists, 16-bit floats,
/// complex elements, Views that are not row-major, started calls and the reducers that poll all
/// work on one. The caller's output is written only once all has gone well.
template <class T, class Space>
class CopiedCall final : public Task {
  using B = Backend<Space>;

 public:
  CopiedCall(Engine& engine, Space space) : engine_{&engine}, space_{std::move(space)} {}

  /// Reuses a free call of the engine or makes a new one, opens its job, and copies the input. Any
  /// error in the arguments is stored as the job's fault. Unless the call `is_started`, it is valid
  /// only until the next one is opened. If it `may_borrow`, plain buffers are not copied: `input`
  /// and `output` are then the caller's own.
  static std::shared_ptr<CopiedCall> open(Engine& engine, const Binding<T, Space>& binding,
                                          const Action& action, const Operand& from,
                                          const Operand& to, bool is_started = false,
                                          bool may_borrow = false) {
    require_kokkos();
    const auto make = [&]() -> std::shared_ptr<Task> {
      std::shared_ptr<CopiedCall> made{new CopiedCall{engine, binding.backing.space()},
                                       DeleteWhileKokkosRuns<CopiedCall>{}};
      made->pool = engine.tasks;
      return made;
    };
    // State must fit any later list, parts or number of ranks, and planes depend on all of those.
    const bool separates =
        from.components == 2 && !action.keeps_pairs && !binding.compressor.keeps_state;
    const bool borrows = may_borrow && !separates && is_plain<T>(from) && is_plain<T>(to);
    const auto size = [&] { return borrows ? 1 : bytes_in(from) + bytes_in(to) + 1; };
    std::shared_ptr<CopiedCall> call;
    engine.fail_if_out_of_memory([&] {
      if (!engine.tasks) engine.tasks = std::make_shared<TaskPool>();
      call = std::static_pointer_cast<CopiedCall>(
          is_started ? engine.tasks->take(typeid(CopiedCall), size(), make)
                     : engine.tasks->for_blocking(typeid(CopiedCall), make));
    });
    call->binding = binding;
    call->error = nullptr;
    call->input = call->output = {};
    call->borrows = borrows;
    call->job.is_on_copy = !borrows;
    call->job.open(engine.stack, action, from, to);
    call->job.attempt([&] {
      if (from.components == 2) call->job.count_reals(separates);
      borrows ? call->borrow() : call->gather();
    });
    call->count_bytes();
    return call;
  }

  /// Copies the input, and notes where the output lies. The copy is complete on return.
  void gather() {
    B::fence(space_);
    const PlaneLengths sent = planes_of(job.input, job.sent);
    const PlaneLengths received = planes_of(job.output, job.received);
    // The output of a call with parts begins at a multiple of 64 bytes behind its input.
    const std::size_t start = job.is_whole ? 0 : round_up(job.input.count(), std::size_t{16});
    const std::size_t end = start + job.output.count();
    const std::size_t spare =
        greater(packer_.spare_values(job.input, sent), packer_.spare_values(job.output, received));
    T* const memory = reinterpret_cast<T*>(memory_.reserve((end + spare) * sizeof(T)));
    input = {memory, job.input.count()};
    output = {memory + start, job.output.count()};
    const bool is_copy = job.operation == Operation::copy;
    if (job.has_input) {
      packer_.plan(job.input, sent, input.data(), memory + end, true, is_copy);
      packer_.run();
    }
    // Once the ranks have agreed, `deliver` must not run out of memory.
    packer_.plan(job.output, received, output.data(), memory + end, false, is_copy);
  }

  /// The same for a call in place, whose buffer the program may have replaced since `open`.
  void gather_again(const Operand& buffer) {
    for (FlatBuffer* const flat : {&job.input, &job.output}) {
      flat->open(buffer);
      if (buffer.components == 2) flat->count_reals(job.in_planes);
    }
    if (job.input.count() != input.size())
      throw InvalidArgument("the buffer was resized during the call");
    gather();
    count_bytes();
  }

  Outcome execute(Driver* driver) override {
    const DriverScope scope{*engine_, driver};
    const auto lock = engine_->lock_transport();
    if constexpr (B::is_device) {
      if (driver != nullptr) StreamAccess<Space>::select_device(space_);
    }
    Outcome done = PipelineCall<T, Space>{*engine_, binding, job}.run(input, output);
    // In a copy, the decoded value is rounded to 16 bits again. The original is a 16-bit number
    // too, so the rounding adds no more than the codec's own error, and the bound doubles.
    if (done.bound && job.operation == Operation::copy && size_of(job.element) == 2)
      *done.bound *= 2;
    return done;
  }

  void deliver() override {
    require_kokkos();
    packer_.run();
    count_bytes();
  }

  [[nodiscard]] std::size_t bytes() const override { return bytes_; }

  Job job;
  Binding<T, Space> binding{};
  std::span<T> input;
  std::span<T> output;  ///< If the job is whole and on a copy, it is the input too.

 private:
  /// While it lives, the engine's transport is used through the driver.
  struct DriverScope {
    DriverScope(Engine& given, Driver* driver) : engine{&given} { engine->driver = driver; }
    DriverScope(const DriverScope&) = delete;
    DriverScope& operator=(const DriverScope&) = delete;
    ~DriverScope() {
      const bool was_started = std::exchange(engine->driver, nullptr) != nullptr;
      engine->publish_stats();
      if (was_started) --engine->queued;  // The engine may be destroyed from here on.
    }

    Engine* engine;
  };

  /// `split` has the buffer's parts, if it has any.
  [[nodiscard]] PlaneLengths planes_of(const FlatBuffer& buffer, const Split& split) const {
    if (!job.in_planes) return {};
    if (job.by_tensor) return {job.input.lengths};
    return split.counts().empty() ? PlaneLengths{{&buffer.whole.count, 1}}
                                  : PlaneLengths{split.counts(), 2};
  }

  void count_bytes() { bytes_ = memory_.size() + packer_.bytes(); }

  void check(const RawTensor& tensor) const {
    if (tensor.count != 0) B::check(space_, tensor.data);
  }

  void borrow() {
    check(job.input.whole);
    check(job.output.whole);
    B::fence(space_);
    input = {static_cast<T*>(job.input.whole.data), job.input.count()};
    output = {static_cast<T*>(job.output.whole.data), job.output.count()};
    packer_.clear();
  }

  static std::size_t bytes_in(const Operand& operand) {
    std::size_t bytes = 0;
    operand.each_tensor([&bytes](const RawTensor& tensor) { bytes += tensor.count * sizeof(T); });
    return bytes * operand.components;
  }

  Engine* engine_;
  Space space_;
  Packer<T, Space> packer_{space_};
  Scratch<typename B::Memory> memory_{"qcomm::staging"};
  std::atomic<std::size_t> bytes_ = 0;  // `stats` may ask while the worker delivers.
};

/// A blocking call on a copy.
template <class T, class Space>
Outcome call_on_copy(Engine& engine, const Binding<T, Space>& binding, const Action& action,
                     const Operand& input, const Operand& output) {
  const auto lock = engine.take_transport();
  const auto call = CopiedCall<T, Space>::open(engine, binding, action, input, output);
  const Outcome outcome = call->execute(nullptr);
  call->deliver();
  return outcome;
}

/// Copies the input unless it `may_borrow` it, and queues the call for the engine's worker. With
/// `any_thread`, the worker may use the transport while the program goes on.
template <class T, class Space>
std::shared_ptr<Task> start_call(Engine& engine, const Binding<T, Space>& binding,
                                 const Action& action, const Operand& input, const Operand& output,
                                 bool any_thread, bool may_borrow) {
  using TaskWorker = Worker<Task>;
  engine.fail_if_out_of_memory([&] {
    engine.find_worker([any_thread] {
      return std::shared_ptr<Driver>{new TaskWorker{any_thread}, DeleteInOwnProcess<Driver>{}};
    });
  });
  if (engine.queued == 0) engine.publish_stats();
  std::shared_ptr<Task> task =
      CopiedCall<T, Space>::open(engine, binding, action, input, output, true, may_borrow);
  ++engine.queued;
  static_cast<TaskWorker&>(*engine.worker).add(task);
  return task;
}

}  // namespace qcomm::detail
