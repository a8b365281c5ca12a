#pragma once

#include <cmath>
#include <cstddef>
#include <memory>
#include <qcomm/detail/engine/buffer_rules.hpp>
#include <qcomm/detail/engine/copied_call.hpp>
#include <qcomm/detail/engine/leveled.hpp>
#include <qcomm/detail/engine/resume.hpp>
#include <qcomm/detail/engine/staged_call.hpp>
#include <qcomm/detail/engine/transport_link.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <qcomm/detail/util/process.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace qcomm::detail {

/// The base of every collective. It holds the policies and the engine, and has the one way into a
/// call. Its members that read or change state first wait for the calls that were started.
template <class C, class T, class Instance>
class Collective {
  static_assert(
      Compressor<C, float> || Compressor<C, double>,
      "A collective's first argument must be a compressor, such as qcomm::BlockQuantizer{}.");
  static_assert(
      Transport<T>,
      "A collective's last policy must be a transport, such as qcomm::MpiTransport{comm}.");

 public:
  /// Returns once every rank has called it, with nothing in flight. It throws `Mismatch` if another
  /// rank made a different call, and `TransportError` as any call does.
  void flush() { meet("flush"); }

  /// Flushes, and frees the scratch memory. Later calls throw `Error`. The destructor does not need
  /// it, and calling it again does nothing.
  void close() {
    if (settled().is_closed()) return;
    meet("close");
    core_->close();
  }

  /// Forgets the slot's state, so that the slot can take a buffer of another length. It sends
  /// nothing.
  void reset(Slot slot = {}) { settled().slots.reset(slot); }

  /// Returns this rank's state and its count of calls, which every later release can load. It sends
  /// nothing.
  [[nodiscard]] std::vector<std::byte> save() const {
    const Engine& engine = settled();
    return engine.slots.save({engine.stack.name, static_cast<std::uint64_t>(rank()),
                              static_cast<std::uint64_t>(ranks()), engine.number});
  }

  /// Takes what this rank of the same stack saved, as a vector or span of bytes. Later calls then
  /// give the bits that they would have given there. The settings of built-in compressors
  /// that keep state may have changed. It throws `DamagedStream` if the bytes are not intact, and
  /// `InvalidArgument` if they are of another stack or rank. The current state is then kept.
  template <class Saved>
  void load(const Saved& bytes) {
    const SavedState saved = SavedState::read(host_bytes(bytes));
    require_stack(saved, core().stack.name, keeps_state(core_->compressor));
    saved.require_rank(rank(), ranks());
    resume(slots_of(saved), saved.calls);
  }

  /// Takes a range of what every rank of a run saved at one step, in any order, and resumes that
  /// run on any number of ranks. Every new rank must be given all of it. What the old ranks owed is
  /// dealt out among the new ones. It sends nothing, and throws as `load` does: also if a state is
  /// missing, and for residuals of values that are only moved, which belong to their sender.
  template <class States>
  void load_all(const States& states) {
    PodVector<std::span<const std::byte>> all;
    for (const auto& bytes : states) all.push_back(host_bytes(bytes));
    const std::vector<SavedState> saved = read_all_ranks(all);
    const Core& own = core();
    for (const SavedState& state : saved)
      require_stack(state, own.stack.name, keeps_state(own.compressor));
    if (std::cmp_equal(saved.size(), ranks()))
      return resume(slots_of(saved[static_cast<std::size_t>(rank())]), saved[0].calls);
    for (const SavedState& state : saved) {
      if (own.needs_same_ranks == nullptr || state.slots.empty()) continue;
      throw InvalidArgument(text("the state of ", saved.size(), " ranks cannot move to ", ranks(),
                                 ": ", own.needs_same_ranks));
    }
    resume(merge_slots(saved, rank(), ranks()), saved[0].calls);
  }

  /// Says that later inputs are `factor` times as large, as when a loss scale changes, and
  /// multiplies the residuals of all slots by it. Call it on every rank. It sends nothing, and
  /// throws `InvalidArgument` unless the factor is finite and above 0.
  void rescale(double factor) {
    if (!std::isfinite(factor) || factor <= 0) {
      throw InvalidArgument(
          text("rescale: the factor is ", factor, "; use a finite number above 0"));
    }
    settled().slots.rescale(factor);
  }

  /// Returns what this rank has sent and spent so far, and the memory that it holds. It neither
  /// sends nor waits.
  [[nodiscard]] Stats stats() const { return core_ ? core_->read_stats() : Stats{}; }

  /// Names the policies with their settings, and the backend and instruction set of the latest
  /// call.
  [[nodiscard]] std::string describe() const {
    return core_ ? core_->stack.name + " | " + core_->describer.load()(*core_) : "moved from";
  }

 protected:
  /// Where calls without a buffer run.
  using HomeSpace = SpaceFor<Instance, typename DefaultSpaceOf<T>::Type>;

  struct Core final : Engine {
    Core(C given, const std::string& schedule, T&& link, [[maybe_unused]] Instance space)
        : Engine{link.rank(), link.size(), text(given.describe(), " | ", schedule),
                 users_if_shared(link)},
          compressor{std::move(given)},
          transport{std::move(link)} {
      if constexpr (!std::is_same_v<Instance, FollowBuffer>)
        instance.reset(new Instance{std::move(space)});
      describer = backing<HomeSpace>().describe;
      static_cast<void>(Backend<HomeSpace>::describe());  // A bad QCOMM_ISA is a bad setting too.
    }

    ~Core() {
      if (queued != 0) worker->stop();
      if (matcher) matcher->stop();
    }

    void abandon() override {
      if constexpr (requires { transport.abandon(); }) transport.abandon();
    }

    template <class Space>
    [[nodiscard]] Backing<Space> backing() const {
      const auto open_link = [](Engine& engine, Workspace<Space>& work) -> std::unique_ptr<Link> {
        return std::make_unique<TransportLink<T, Space>>(static_cast<Core&>(engine).transport, work,
                                                         engine.stats, engine.driver);
      };
      if constexpr (std::is_same_v<Instance, Space>) {
        return {instance.get(), open_link, &describe_on<Space>};
      } else {
        return {nullptr, open_link, &describe_on<Space>};
      }
    }

    template <class Space>
    static std::string describe_on(const Engine& engine) {
      const T& transport = static_cast<const Core&>(engine).transport;
      const char* const path = stages_through_host<Space>(transport)
                                   ? ", staged through pinned host memory"
                                   : ", direct from device memory";
      return text(transport.describe(), Backend<Space>::is_device ? path : "", " | ",
                  Backend<Space>::describe());
    }

    C compressor;
    T transport;
    KokkosOwned<Instance> instance;
  };

  Collective(C compressor, const std::string& schedule, T&& transport, Instance instance)
      : core_{
            new Core{std::move(compressor), schedule, std::move(transport), std::move(instance)}} {}

  /// Runs a call and returns its `Outcome`, or starts it and returns a `Request`. For a call in
  /// place, the input and the output are the same argument.
  template <class Result, class Input, class Output, class A = Action>
  Result call(const A& action, Input&& input, Output&& output) {
    using In = std::remove_reference_t<Input>;
    using Out = std::remove_reference_t<Output>;
    const auto run = [&]<class Space>(std::type_identity<Space>, const Operand& from,
                                      const Operand& to) -> Result {
      using Value = WideOf<Out>;
      const auto binding = bind<Value, Space, StagedCompressor<C> || TensorList<In>>();
      constexpr bool may_need_copy = std::is_same_v<A, ActionOnCopy>;
      [[maybe_unused]] bool needs_copy = false;
      if constexpr (may_need_copy) needs_copy = action.needs_copy(from, to);

      if constexpr (!std::is_same_v<Result, Outcome>) {
        require_lasting<Output>();
        constexpr bool input_lasts = std::is_lvalue_reference_v<Input> ||
                                     std::ranges::enable_borrowed_range<std::remove_cv_t<In>> ||
                                     ForeignSpan<In>;
        const auto task = start_call(core(), binding, action, from, to, allows_any_thread(),
                                     input_lasts && action.options->borrow && !needs_copy);
        return Result{core_->worker, task};
      } else if constexpr (!InputBuffer<In> || !InputBuffer<Out>) {
        return call_on_copy(core(), binding, action, from, to);
      } else {
        // Files that pass only vectors and spans need not compile the copies.
        if constexpr (may_need_copy || MayBeRearranged<In> || MayBeRearranged<Out>) {
          if (needs_copy || !is_plain<Value>(from) || !is_plain<Value>(to))
            return call_on_copy(core(), binding, action, from, to);
        }
        return call_directly(core(), binding, action, from, to);
      }
    };
    return on_space<Result>(input, output, run);
  }

  /// Returns `run(space's type, input, output)`, for the space on which these buffers are worked
  /// on. It does not compile unless the stack can work on them, and write to the output if it
  /// `writes`.
  template <class Result, bool writes = true, class In, class Out, class Run>
  Result on_space(In& input, Out& output, const Run& run) {
    if constexpr (accepts_buffers<C, T, Instance, In, Out, writes>()) {
      using Space = CallSpace<T, Instance, Out>;
      const Operand from = Operand::of(input);
      const Operand to = Operand::of(output);
      if constexpr (MayMoveToDevice<C, Instance, Space, TensorOf<In>, TensorOf<Out>>) {
        using Device = typename BufferTraits<TensorOf<Out>>::Device;
        if (has_device_memory<Device>(from) || has_device_memory<Device>(to))
          return run(std::type_identity<Device>{}, from, to);
      }
      return run(std::type_identity<Space>{}, from, to);
    } else {
      return {};
    }
  }

  /// Takes the calls that were started as far as they go without waiting. It is needed only where
  /// the transport must stay on this thread, as MPI must without `MPI_THREAD_MULTIPLE`. What a call
  /// throws is kept for its `wait`.
  void progress() {
    refuse_in_callback();
    if (core().worker) core_->worker->progress();
  }

  [[nodiscard]] Core& core() const {
    if (!core_) throw Error("this collective was moved from");
    return *core_;
  }

  /// Returns the core once all calls that were started have finished.
  [[nodiscard]] Core& settled() const {
    core().settle();
    return *core_;
  }

  [[nodiscard]] bool is_moved_from() const { return !core_; }
  [[nodiscard]] int rank() const { return core().rank; }
  [[nodiscard]] int ranks() const { return core().ranks; }

  /// Opens a call without buffers. It throws if the collective is closed or has failed.
  template <class Space = HomeSpace>
  Workspace<Space>& enter() {
    return core().enter(core_->template backing<Space>());
  }

  /// Returns once every rank has made the same call.
  void meet(std::string_view action) {
    Engine& engine = core();
    const auto lock = engine.take_transport();
    // The ranks of a `PointToPoint` make different numbers of calls.
    const std::uint64_t number = engine.matcher ? 0 : engine.number;
    engine.agree(*enter().link, {.stack = &engine.stack, .action = action, .number = number});
  }

  /// Throws `InvalidArgument` unless the compressor's settings suit this plan.
  void validate_for(Operation operation, const Plan& plan) const {
    validate(core_->compressor, {operation, rank(), ranks(), plan.depth});
    if (operation == Operation::copy)
      core_->needs_same_ranks = "a residual of values that are only moved belongs to their sender";
  }

  template <class Value, class Space, bool may_be_staged>
  [[nodiscard]] Binding<Value, Space> bind() const {
    const C& stack = core().compressor;
    Binding<Value, Space> binding{core_->template backing<Space>(), {}};
    if constexpr (is_leveled<C>) {
      binding.compressor = view_of<Value, Space>(stack.compressor);
      binding.within = view_of<Value, Space>(stack.within);
      binding.levels = stack.levels.get();
    } else {
      binding.compressor = view_of<Value, Space>(stack);
    }
    if constexpr (may_be_staged) {
      binding.validate = [](const Engine& engine, const Call& call) {
        validate(static_cast<const Core&>(engine).compressor, call);
      };
      binding.check_stages = &check_stages<Value, Space>;
      binding.run_stages = &run_stages<Value, Space>;
    }
    return binding;
  }

 private:
  [[nodiscard]] bool allows_any_thread() const {
    if constexpr (WaitsPatiently<T> && requires(const T& t) { t.allows_any_thread(); }) {
      return core().transport.allows_any_thread();
    } else {
      return false;
    }
  }

  template <class = void>
  void resume(Slots::Map&& slots, std::uint64_t calls) {
    settled().slots.replace(std::move(slots));
    core_->number = calls;
  }

  std::unique_ptr<Core, DeleteInOwnProcess<Core>> core_;
};

template <class R>
std::string describe_reducer(const R& reducer) {
  static_assert(!PollingReducer<R>, "Deadline, SemiAsync and Gossip work only in Allreduce.");
  static_assert(
      Reducer<R> || PollingReducer<R>,
      "A collective's second argument must be a reducer, such as qcomm::ScatterReduce{}.");
  return reducer.describe();
}

}  // namespace qcomm::detail
