#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <qcomm/detail/engine/call_memory.hpp>
#include <qcomm/detail/engine/links.hpp>
#include <qcomm/detail/exec/reach.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace qcomm::detail {

template <class T>
struct DefaultSpaceOf {
  using Type = Kokkos::DefaultHostExecutionSpace;
};

template <StreamTransport T>
struct DefaultSpaceOf<T> {
  using Type = typename T::execution_space;
};

/// What any collective keeps between calls: its transport, its memory and its health.
template <class T, class Instance>
class Session {
  static constexpr bool follows_buffer = std::is_same_v<Instance, FollowBuffer>;

 public:
  /// Where calls without a buffer run.
  using HomeSpace = SpaceFor<Instance, typename DefaultSpaceOf<T>::Type>;

  Session(T transport, [[maybe_unused]] Instance instance) : transport_{std::move(transport)} {
    static_cast<void>(describe());                   // A bad QCOMM_ISA is a setting too.
    if (Kokkos::is_initialized()) require_kokkos();  // So that its end is noticed.
    if constexpr (!follows_buffer) {
      memory_->workspaces.emplace_back(new Workspace<Instance>{std::move(instance)});
    }
  }

  [[nodiscard]] const T& transport() const { return transport_; }
  [[nodiscard]] Stats& stats() { return stats_; }
  [[nodiscard]] const Stats& stats() const { return stats_; }
  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] CallMemory& memory() { return *memory_; }

  /// The transport, and the backend of the latest call.
  [[nodiscard]] std::string describe() const { return describe_(transport_); }

  using Describer = std::string (*)(const T&);
  [[nodiscard]] Describer describer() const { return describe_; }

  /// Opens a call on `Space`.
  template <class Space>
  Workspace<Space>& enter() {
    if (closed_) throw Error("this collective is closed; construct a new one");
    if (!memory_ && !failed_) throw Error("this collective was moved from");
    if (!memory_) {
      throw TransportError("this collective failed earlier and cannot go on: " + failure_);
    }
    require_kokkos();
    describe_ = &describe_on<Space>;
    for (const auto& work : memory_->workspaces) {
      if (work->kind() == &Workspace<Space>::tag || !follows_buffer) {
        return static_cast<Workspace<Space>&>(*work);
      }
    }
    memory_->workspaces.emplace_back(KokkosOwned<AnyWorkspace>{new Workspace<Space>{Space{}}});
    return static_cast<Workspace<Space>&>(*memory_->workspaces.back());
  }

  template <class Space>
  LinkFor<T, Space> link(Workspace<Space>& work) {
    return {transport_, work, stats_, driver_};
  }

  auto open_port(bool may_lose) { return transport_.open_port(stats_, may_lose); }

  /// Null while calls run on the caller's thread.
  void set_driver(Driver* driver) { driver_ = driver; }

  /// This rank's bid for the size of a message, if it must hold `slots` of them.
  template <class Space>
  [[nodiscard]] std::uint32_t message_bytes(std::size_t slots) const {
    std::size_t bytes = 0;
    if constexpr (requires { transport_.message_bytes(true); }) {
      bytes = transport_.message_bytes(Backend<Space>::is_device);
    }
    if (bytes == 0) bytes = Backend<Space>::message_bytes;
    const std::size_t share = Backend<Space>::scratch_budget / std::max<std::size_t>(slots, 1);
    return static_cast<std::uint32_t>(std::min(bytes, share));
  }

  /// `Agreement::reach`. A refusal that all ranks share leaves the session usable.
  template <class MergeSummaries>
  Proposal agree(Link& link, const Signature& signature, const std::string& fault,
                 const Proposal& own, const MergeSummaries& merge_summaries) {
    Proposal all;
    std::exception_ptr refusal;
    communicate([&] {
      all = memory_->agreement.reach(link, signature, fault, own, merge_summaries);
      if (all.objection != 0) refusal = memory_->agreement.explain(link, signature, fault);
    });
    if (refusal) std::rethrow_exception(refusal);
    return all;
  }

  /// Runs `work`. If it throws, ranks are out of step for good and messages may be in flight.
  template <class Work>
  void communicate(const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      fail(error.what());
      throw;
    } catch (...) {
      fail("an unknown exception");
      throw;
    }
    stats_.scratch_bytes = 0;
    for (const auto& held : memory_->workspaces) stats_.scratch_bytes += held->bytes();
  }

  /// Returns once every rank has made the same call.
  void meet(const Signature& signature) {
    auto home = link(enter<HomeSpace>());
    agree(home, signature, {}, {}, [](Proposal&, const Proposal&) {});
  }

  void close() {
    memory_.reset();
    stats_.scratch_bytes = 0;
    closed_ = true;
  }

 private:
  template <class Space>
  static std::string describe_on(const T& transport) {
    return text(transport.describe(), describe_path<Space>(transport), " | ",
                Backend<Space>::describe());
  }

  void fail(const char* reason) {
    if constexpr (requires { transport_.abandon(); }) {
      drive(driver_, [&] { transport_.abandon(); });
    }
    for (const auto& work : memory_->workspaces) work->settle();
    retire(std::move(memory_));
    failed_ = true;
    failure_ = reason;
  }

  T transport_;
  std::unique_ptr<CallMemory> memory_ = std::make_unique<CallMemory>();
  Stats stats_;
  Driver* driver_ = nullptr;
  Describer describe_ = &describe_on<HomeSpace>;
  std::string failure_;
  bool failed_ = false;
  bool closed_ = false;
};

}  // namespace qcomm::detail
