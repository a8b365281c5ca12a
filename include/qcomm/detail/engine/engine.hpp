#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <forward_list>
#include <memory>
#include <mutex>
#include <new>
#include <qcomm/detail/engine/agreement.hpp>
#include <qcomm/detail/engine/driver.hpp>
#include <qcomm/detail/engine/job.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/engine/task.hpp>
#include <qcomm/detail/engine/warm_calls.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/protocols/pipeline.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/detail/util/shared_transport.hpp>
#include <string>
#include <thread>
#include <vector>

namespace qcomm::detail {

/// All that a transport may still be reading or writing after a failure.
struct CallMemory {
  Fold fold;
  Pipeline pipeline;
  CountCheck counts;
  Plan straight{0};  ///< The plan for codecs that go straight to the owner.
  PodVector<Part> straight_parts;
  PodVector<std::byte*> inputs;          ///< Each rank's attachment, in a small call.
  KokkosOwned<AnyWorkspace> workspaces;  ///< The first of a chain, which has one for each space.
};

/// Ends a call on which the ranks had agreed, at the same step on all of them, so that the
/// collective can go on. It is no `std::exception`, so that a user's adaptor lets it pass.
struct Refusal {
  std::exception_ptr error;
};

class Engine;

/// Says where a call runs. Its functions know the transport's type, which the engine does not.
template <class Space>
struct Backing {
  const Space* instance;  ///< The collective's own, or null for the space's default.
  std::unique_ptr<Link> (*open_link)(Engine&, Workspace<Space>&);
  std::string (*describe)(const Engine&);

  [[nodiscard]] Space space() const {
    return instance != nullptr ? instance_for_any_thread(*instance) : Space{};
  }
};

/// What every collective keeps between its calls: state, statistics, memory, started calls, and
/// whether it has failed. It never moves, since a worker thread may be using it.
class Engine {
 public:
  template <class = void>
  __attribute__((cold)) Engine(int own_rank, int all_ranks, std::string description,
                               std::shared_ptr<TransportUsers> users);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] CallMemory& memory() { return *memory_; }

  /// Returns once the calls that were started are over.
  void settle() const {
    refuse_in_callback();
    if (matcher) matcher->serve_on_this_thread();
    if (queued == 0) return;
    worker->require_own_process();
    worker->wait_for(nullptr);
  }

  /// The same for the calls of every collective on the transport. Then it locks the transport. A
  /// blocking call begins with it.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> take_transport() {
    note_thread();
    if (const std::shared_ptr<Driver> shared = shared_worker()) shared->wait_for(nullptr);
    return lock_transport();
  }

  /// Keeps other threads off the transport. Hold it for the whole of a call.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock_transport() {
    std::unique_lock lock{users_->in_call, std::try_to_lock};
    if (lock) return lock;
    lock.lock();
    met_other_thread_ = true;
    return lock;
  }

  /// Sets `worker` to that of the transport, which `make` returns if there is none.
  void find_worker(FunctionRef<std::shared_ptr<Driver>()> make) {
    note_thread();
    const std::scoped_lock lock{users_->mutex};
    worker = users_->worker.lock();
    if (!worker || worker->has_stopped()) users_->worker = worker = make();
    worker->require_own_process();
  }

  [[nodiscard]] bool has_failed() const { return !memory_ && !closed_; }

  /// Throws if the collective has failed.
  void require_no_failure() const {
    if (has_failed())
      throw TransportError("this collective failed earlier and cannot go on: " + failure_);
  }

  /// Opens a call on `Space`. It throws if the collective is closed or has failed.
  template <class Space>
  Workspace<Space>& enter(const Backing<Space>& backing) {
    refuse_in_callback();
    if (closed_) throw Error("this collective is closed; construct a new one");
    require_no_failure();
    require_kokkos();
    describer = backing.describe;
    for (AnyWorkspace* held = memory_->workspaces.get(); held != nullptr; held = held->next.get()) {
      if (auto* const work = dynamic_cast<Workspace<Space>*>(held)) return *work;
    }
    Workspace<Space>* work = nullptr;
    communicate([&] {  // Without a link, only the transport can tell the peers of a failure.
      KokkosOwned<AnyWorkspace> owner{work = new Workspace<Space>{backing.space()}};
      work->link = backing.open_link(*this, *work);
      work->next = std::exchange(memory_->workspaces, std::move(owner));
    });
    return *work;
  }

  /// Collective. Returns the ranks' merged proposal, or throws on every rank if their signatures
  /// differ or one has a `fault`. Such a refusal leaves the collective usable.
  Proposal agree(Link& link, const Signature& signature, const std::string& fault = {},
                 Proposal own = {}, MergeSummaries merge_summaries = no_summaries) {
    own.fingerprint = signature.fingerprint();
    own.collective = ordinal_;
    own.collectives_differ = std::exchange(met_other_thread_, false) && users_->creators_differ;
    own.may_race = own.collectives_differ || (has_changed_thread_ && users_->alive > 1);
    if (!fault.empty())
      warm_calls.clear();  // A failed allocation has freed the memory that it was to replace.
    communicate([&] { own = merge_or_refuse(link, signature, fault, own, merge_summaries); });
    if (own.may_race && own.collectives_differ) {
      throw Mismatch(
          "threads share a transport, and the ranks may have called different collectives on it; "
          "give each thread's collective a transport of its own");
    }
    return own;
  }

  /// Collective, within `communicate`. It throws `Refusal` where `agree` throws an error.
  Proposal merge_or_refuse(Link& link, const Signature& signature, const std::string& fault,
                           Proposal own, MergeSummaries merge_summaries = no_summaries) {
    own.refused = !fault.empty();
    if (!own.has_input && !own.has_first_batch) memory_->fold.detach();
    own = merge_proposals(memory_->fold, link, own, merge_summaries);
    if (own.refused) throw Refusal{explain_refusal(memory_->fold, link, signature, fault)};
    return own;
  }

  /// Runs `work`. If that throws anything but a `Refusal`, the ranks are out of step for good and
  /// messages may be in flight, so the collective refuses all later calls.
  void communicate(FunctionRef<void()> work) {
    try {
      work();
    } catch (const Refusal& refusal) {
      std::rethrow_exception(refusal.error);
    } catch (const std::exception& error) {
      fail(error.what());
      throw;
    } catch (...) {
      fail("an unknown exception");
      throw;
    }
    if (!memory_) return;  // A call made within `work` has failed.
    stats.scratch_bytes = 0;
    for (AnyWorkspace* held = memory_->workspaces.get(); held != nullptr; held = held->next.get())
      stats.scratch_bytes += held->bytes();
  }

  /// For the few small allocations without which a call cannot even be refused. If one fails, the
  /// collective fails, so that the transport tells the peers.
  void fail_if_out_of_memory(FunctionRef<void()> work) {
    try {
      work();
    } catch (const std::bad_alloc& error) {
      const auto lock = take_transport();
      fail(error.what());
      throw;
    }
  }

  /// Frees the memory. Nothing may be in flight.
  void close() {
    memory_.reset();
    tasks.reset();
    stats.scratch_bytes = 0;
    closed_ = true;
  }

  /// Makes the statistics readable while the worker runs. Call it between calls, on their thread.
  void publish_stats() {
    const std::scoped_lock lock{mutex_};
    published_ = stats_now();
  }

  /// Call it on the caller's thread. While the worker is busy, it returns the last published copy.
  [[nodiscard]] Stats read_stats() const {
    const std::scoped_lock lock{mutex_};
    Stats read = queued != 0 ? published_ : stats_now();
    if (tasks) read.scratch_bytes += tasks->bytes();
    return read;
  }

  const int rank;
  const int ranks;
  const StackName stack;
  std::atomic<std::string (*)(const Engine&)>
      describer;  ///< Of the latest call's transport and backend.

  std::atomic<int> queued = 0;  ///< Its calls that were started, and are not over.
  /// Why the slots' state cannot move to another number of ranks, or null if it can.
  const char* needs_same_ranks = nullptr;

  // While calls that were started are in flight, these belong to the worker.
  Stats stats;
  Slots slots;
  WarmCalls warm_calls;
  SlotLayout layout;               ///< Of the latest call's slot.
  std::uint64_t number = 0;        ///< Of the next call.
  bool all_receive_up_to = false;  ///< Whether a call has shown that all ranks' transports can.
  Driver* driver = nullptr;        ///< The worker, while it runs a call.

  // These always belong to the caller's thread.
  Job job;                        ///< Of a call that works in the caller's own buffers.
  std::forward_list<Plan> plans;  ///< Jobs and workspaces know a plan by its address.
  std::shared_ptr<TaskPool> tasks;
  std::shared_ptr<Driver> worker;
  std::shared_ptr<Driver> matcher;  ///< Of a `PointToPoint`, which has no worker.

 protected:
  __attribute__((cold)) ~Engine() { --users_->alive; }

 private:
  /// Tells the transport to give up whatever is in flight.
  virtual void abandon() = 0;

  void note_thread() {
    refuse_in_callback();
    if (std::this_thread::get_id() != creator_) has_changed_thread_ = true;
  }

  [[nodiscard]] std::shared_ptr<Driver> shared_worker() const {
    const std::scoped_lock lock{users_->mutex};
    std::shared_ptr<Driver> shared = users_->worker.lock();
    if (shared) shared->require_own_process();
    return shared;
  }

  [[nodiscard]] Stats stats_now() const {
    Stats now = stats;
    now.scratch_bytes += slots.bytes();
    return now;
  }

  __attribute__((cold)) void fail(const char* reason) {
    if (!memory_) return;  // A call made within this one has failed first.
    // A link's port is used without the lock. If another call is under way, the transport is left
    // to that, and the link's peers have only their timeout.
    std::unique_lock lock{users_->in_call, std::defer_lock};
    if (!matcher || lock.try_lock()) drive(driver, [this] { abandon(); });
    for (AnyWorkspace* held = memory_->workspaces.get(); held != nullptr; held = held->next.get())
      held->settle();
    retire(memory_.release());
    failure_ = reason;
  }

  std::shared_ptr<TransportUsers> users_;
  std::uint8_t ordinal_ = static_cast<std::uint8_t>(users_->constructed++);
  std::thread::id creator_ = std::this_thread::get_id();
  std::atomic<bool> has_changed_thread_ = false;
  bool met_other_thread_ = false;  // Whether this call had to wait for the lock.
  std::unique_ptr<CallMemory> memory_ = std::make_unique<CallMemory>();
  std::string failure_;
  bool closed_ = false;
  mutable std::mutex mutex_;
  Stats published_;
};

template <class>
Engine::Engine(int own_rank, int all_ranks, std::string description,
               std::shared_ptr<TransportUsers> users)
    : rank{own_rank},
      ranks{all_ranks},
      stack{std::move(description)},
      users_{users ? std::move(users) : std::make_shared<TransportUsers>()} {
  if (Kokkos::is_initialized()) require_kokkos();  // To detect `Kokkos::finalize` later.
  const bool is_alone = users_->alive++ == 0;
  const bool is_other_thread = users_->latest_creator.exchange(creator_) != creator_;
  users_->creators_differ = !is_alone && (is_other_thread || users_->creators_differ);
}

}  // namespace qcomm::detail
