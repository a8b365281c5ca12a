#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/detail/exec/arena.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <span>
#include <type_traits>

// Many arrays of different sizes, worked on in one launch. A `Job` describes the work on one:
//   label                   for Kokkos Tools
//   parts()                 how many teams can share it; 0 if there is nothing to do
//   operator()(team, item)  does one part
//   fast_bytes(limit)       optionally, and static: as for a team kernel

namespace qcomm::detail {

/// One part of a job, and the team that does it.
struct WorkItem {
  std::size_t part;  ///< Of its job.
  int team;          ///< Below `Launcher::teams()`, for scratch that belongs to a team.
};

/// A job that has an array among its members, and indexes it at run time.
template <class Job>
concept IndexedJob = requires { requires Job::has_table; };

template <class Job>
struct Jobs {
  static constexpr const char* label = Job::label;
  static constexpr bool is_scalar = ScalarKernel<Job>;

  struct Entry {
    Job job;
    std::size_t first;  ///< Among the parts of all jobs.
    std::size_t end;
  };

  const Entry* entries;
  std::size_t parts;
  int teams;

  static std::size_t fast_bytes(std::size_t limit)
    requires requires { Job::fast_bytes(limit); }
  {
    return Job::fast_bytes(limit);
  }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const Entry* entry = entries;
    for (auto part = static_cast<std::size_t>(index); part < parts;
         part += static_cast<std::size_t>(teams)) {
      while (entry->end <= part) ++entry;
      // No store can alias a copy. But a GPU cannot index registers, so a job with a table stays
      // put.
      constexpr bool stays = Team::is_device && IndexedJob<Job>;
      const std::conditional_t<stays, const Job&, Job> job = entry->job;
      job(team, WorkItem{part - entry->first, index});
    }
  }
};

/// A single job is the kernel's argument, so that no list has to be sent to the device.
template <class Job>
struct OneJob {
  static constexpr const char* label = Job::label;
  static constexpr bool is_scalar = ScalarKernel<Job>;

  Job job;
  std::size_t parts;
  int teams;

  static std::size_t fast_bytes(std::size_t limit)
    requires requires { Job::fast_bytes(limit); }
  {
    return Job::fast_bytes(limit);
  }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const Job own = job;  // No store can alias a copy.
    for (auto part = static_cast<std::size_t>(index); part < parts;
         part += static_cast<std::size_t>(teams)) {
      own(team, WorkItem{part, index});
    }
  }
};

/// An array that kernels write at `device`, and that the host reads after `Launcher::fetch`.
template <class X>
struct Shared {
  std::span<X> host;
  X* device = nullptr;
};

/// An execution-space instance with memory for one round of jobs.
template <class Space>
class Launcher {
  using B = Backend<Space>;

 public:
  explicit Launcher(const Space& space, std::span<std::byte> lent = {},
                    std::span<std::byte> lent_on_host = {})
      : space_{&space}, memory_{lent}, host_{lent_on_host} {}

  /// For a staged compressor: its memory is the stage's scratch, and lasts as long as that.
  template <class Stage>
    requires requires { typename Stage::Value; }
  explicit Launcher(Stage& stage)
      : space_{&stage.space()},
        memory_{&stage,
                [](void* from, std::size_t bytes) {
                  return static_cast<Stage*>(from)->template scratch<std::byte>(bytes).data();
                }},
        host_{&stage, [](void* from, std::size_t bytes) {
                return static_cast<Stage*>(from)->template host_scratch<std::byte>(bytes).data();
              }} {}

  [[nodiscard]] const Space& space() const { return *space_; }
  [[nodiscard]] std::size_t teams() const { return B::teams_at_once(*space_); }
  [[nodiscard]] std::size_t bytes() const { return memory_.size() + host_.size(); }

  /// Invalidates all arrays. Every kernel and copy must have finished. Returns whether it has the
  /// memory for a like round.
  bool reset() {
    const bool has_memory = memory_.reset();
    return host_.reset() && has_memory;
  }

  /// Waits for the kernels if they use memory that goes with this launcher, and was not lent to it.
  void finish_if_it_allocated() const {
    if (bytes() != 0) B::fence(*space_);
  }

  /// Allocates now, so that the next arrays of up to so many bytes cannot fail.
  void leave_room(std::size_t bytes, std::size_t host_bytes) {
    memory_.leave_room(bytes);
    host_.leave_room(host_bytes);
  }

  /// Allocates an uninitialized array in the space's memory.
  template <class X>
  X* take(std::size_t count) {
    return memory_.template take<X>(count);
  }

  /// Allocates a value-initialized array on the host.
  template <class X>
  std::span<X> list(std::size_t count) {
    static_assert(std::is_trivially_copyable_v<X>);
    X* const first = host_.template take<X>(count);
    std::uninitialized_value_construct_n(first, count);
    return {first, count};
  }

  /// Makes a host array readable by kernels. It must not change until the next fence.
  template <class X>
  Shared<X> share(std::span<X> host) {
    if constexpr (!B::is_device) return {host, host.data()};
    X* const device = take<X>(host.size());
    copy(device, host.data(), host.size());
    return {host, device};
  }

  template <class X>
  Shared<X> shared(std::size_t count) {
    return share(list<X>(count));
  }

  /// Waits for all work so far, and returns the array's contents on the host.
  template <class X>
  std::span<X> fetch(const Shared<X>& array) const {
    if constexpr (B::is_device) copy(array.host.data(), array.device, array.host.size());
    B::fence(*space_);
    return array.host;
  }

  template <class X>
  void copy(X* to, const X* from, std::size_t count) const {
    B::copy(*space_, to, from, count * sizeof(X));
  }

  /// What `run` takes for so many jobs, on the host and on a device.
  template <class Job>
  static std::size_t bytes_to_run(std::size_t count) {
    return count * sizeof(typename Jobs<Job>::Entry) + Arena<Kokkos::HostSpace>::alignment;
  }

  template <class Job>
  void run(const Job& job) const {
    const auto busy = static_cast<int>(lesser(job.parts(), teams()));
    launch_teams(*space_, OneJob<Job>{job, job.parts(), busy}, busy);
  }

  /// Launches the jobs `make(0)` to `make(count - 1)`, which are made in that order.
  template <class Make>
  void run(std::size_t count, const Make& make) {
    using Kernel = Jobs<decltype(make(count))>;
    using Entry = typename Kernel::Entry;
    Entry* const entries = host_.template take<Entry>(count);
    std::size_t used = 0;
    std::size_t parts = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const auto job = make(i);
      if (job.parts() == 0) continue;
      std::construct_at(entries + used++, Entry{job, parts, parts + job.parts()});
      parts += job.parts();
    }
    if (parts == 0) return;
    const auto busy = static_cast<int>(lesser(parts, teams()));
    launch_teams(*space_, Kernel{share(std::span{entries, used}).device, parts, busy}, busy);
  }

 private:
  const Space* space_;
  Arena<typename B::Memory> memory_;
  Arena<Kokkos::HostSpace> host_;
};

template <class Stage>
using SpaceOfStage = std::remove_cvref_t<decltype(std::declval<Stage&>().space())>;

}  // namespace qcomm::detail
