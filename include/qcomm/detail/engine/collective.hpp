#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/detail/engine/core.hpp>
#include <qcomm/detail/engine/leveled.hpp>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// The members that all collectives have. Those that change or save it first wait for the calls
/// that were started.
template <class C, class T, class Instance>
class Collective {
  static_assert(
      Compressor<C, float> || Compressor<C, double>,
      "A collective's first argument must be a compressor, such as qcomm::BlockQuantizer{}.");
  static_assert(
      Transport<T>,
      "A collective's last policy must be a transport, such as qcomm::MpiTransport{comm}.");

 public:
  /// Returns once every rank has called it, with nothing in flight.
  void flush() { meet("flush"); }

  /// Flushes and frees the scratch memory; later calls throw. The destructor does not need it.
  void close() {
    if (settled().session.is_closed()) return;
    meet("close");
    core_->session.close();
  }

  /// Forgets the slot's state and its length. It sends nothing.
  void reset(Slot slot = {}) { settled().slots.reset(slot); }

  /// This rank's state and its count of calls, which every later release can load. It sends
  /// nothing.
  [[nodiscard]] std::vector<std::byte> save() const {
    const auto& core = settled();
    SavedState saved{core.stack.name, static_cast<std::uint64_t>(rank()),
                     static_cast<std::uint64_t>(ranks()), core.number};
    core.slots.save(saved);
    return saved.write();
  }

  /// Takes what this rank of the same stack saved, as a vector or span of bytes. Later calls then
  /// give the bits that they would have given there. If it throws, the present state is kept.
  template <class Saved>
  void load(const Saved& bytes) {
    auto& core = settled();
    SavedState saved = SavedState::read(host_bytes(bytes), core.stack.name, rank(), ranks());
    const std::uint64_t calls = saved.calls;
    core.slots.load(std::move(saved));
    core.number = calls;
  }

  [[nodiscard]] Stats stats() const { return core_ ? core_->status().stats : Stats{}; }

  /// The policies and their settings, and the backend and instruction set of the latest call.
  [[nodiscard]] std::string describe() const {
    if (!core_) return "moved from";
    return core_->stack.name + " | " + core_->status().describer(transport());
  }

 protected:
  using OwnCore = Core<C, T, Instance>;

  template <class X>
  using SpaceOf = SpaceFor<Instance, typename BufferTraits<X>::Space>;

  Collective(C compressor, const std::string& schedule, T&& transport, Instance instance)
      : core_{std::make_unique<OwnCore>(std::move(compressor), schedule, std::move(transport),
                                        std::move(instance))} {}

  [[nodiscard]] OwnCore& core() const {
    if (!core_) throw Error("this collective was moved from");
    return *core_;
  }

  /// With no call in flight.
  [[nodiscard]] OwnCore& settled() const {
    if (core().worker) core_->worker->wait_for(nullptr);
    return *core_;
  }

  [[nodiscard]] const T& transport() const { return core().session.transport(); }
  [[nodiscard]] int rank() const { return transport().rank(); }
  [[nodiscard]] int ranks() const { return transport().size(); }

  void validate_for(Operation operation, const Plan& plan) const {
    validate(core_->compressor, core_->call(operation, plan, {}));
  }

  /// Whether the stack can read `In` and write `Out`. If not, it says why.
  template <class In, class Out>
  static constexpr bool accepts() {
    static_assert(
        OutputBuffer<Out>,
        "qcomm writes to a vector, span or Kokkos::View of float or double that is not const.");
    if constexpr (OutputBuffer<Out>) {
      constexpr bool alike = requires { requires std::is_same_v<ValueOf<In>, ValueOf<Out>>; };
      static_assert(
          alike, "The input must be a vector, span or Kokkos::View of the output's element type.");
      using Space = SpaceOf<Out>;
      constexpr bool moved =
          !StreamTransport<T> || std::is_same_v<Space, typename DefaultSpaceOf<T>::Type>;
      static_assert(moved,
                    "This transport moves device memory only: pass a device View, or use "
                    "MpiTransport for host memory.");
      if constexpr (alike && moved)
        return can_work_on<C, Instance, Out>() && can_work_on<C, Space, In>();
    }
    return false;
  }

  /// Runs a job whose output is an `Out`. What `prepare(job)` throws is thrown on every rank.
  template <class Out, class Prepare>
  Outcome run(const Job<ValueOf<Out>>& job, const CallOptions& options, const Prepare& prepare) {
    return settled().template run<SpaceOf<Out>>(job, options, prepare);
  }

  /// Returns once every rank has made the same call.
  void meet(std::string_view action) {
    auto& core = settled();
    core.session.meet({.stack = &core.stack, .action = action, .number = core.number});
  }

 private:
  std::unique_ptr<OwnCore> core_;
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
