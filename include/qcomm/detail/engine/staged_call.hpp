#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/detail/engine/call.hpp>
#include <qcomm/detail/engine/open_slot.hpp>
#include <qcomm/detail/engine/pipeline_exchange.hpp>
#include <qcomm/detail/engine/warm_calls.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <span>

// A call whose compressor is staged, or whose input is a list. It allocates as it goes, after the
// ranks have agreed. So a call that is cold on any rank keeps a backup, and is undone on all ranks
// if one of them runs out of memory.

namespace qcomm::detail {

/// A copy of what a call may change: the caller's output, and the slot's arrays.
template <class T, class Space>
class Backup {
  using B = Backend<Space>;

 public:
  explicit Backup(const Space& space) : space_{&space} {}

  void take(std::span<T> output, SlotState* state) {
    std::size_t bytes = output.size_bytes();
    for (std::size_t a = 0; state != nullptr && a < state->arrays.size(); ++a)
      bytes += sizes_.push_back(state->arrays[a].size());
    memory_.reserve(bytes);
    output_ = std::as_writable_bytes(output);
    state_ = state;
    each_array([&](std::byte* array, std::byte* copy, std::size_t size) {
      B::copy(*space_, copy, array, size);
    });
  }

  /// Does nothing unless `take` has returned.
  void restore() {
    if (state_ == nullptr && output_.empty()) return;
    each_array([&](std::byte* array, std::byte* copy, std::size_t size) {
      B::copy(*space_, array, copy, size);
    });
    if (state_ != nullptr) state_->arrays.resize(sizes_.size());
    B::fence(*space_);
  }

 private:
  template <class Visit>
  void each_array(const Visit& visit) const {
    visit(output_.data(), memory_.data(), output_.size());
    std::size_t at = output_.size();
    for (std::size_t a = 0; state_ != nullptr && a < sizes_.size(); at += sizes_[a++]) {
      // An array of another size has been restarted, and holds nothing of value.
      if (state_->arrays[a].size() == sizes_[a])
        visit(const_cast<std::byte*>(state_->arrays[a].bytes().data()), memory_.data() + at,
              sizes_[a]);
    }
  }

  const Space* space_;
  Scratch<typename B::Memory> memory_{"qcomm::backup"};
  std::span<std::byte> output_;
  SlotState* state_ = nullptr;
  PodVector<std::size_t> sizes_;
};

/// What a call's need for memory depends on.
template <class T, class Space>
WarmCalls::Entry kind_of(const PipelineCall<T, Space>& call) {
  const Job& job = call.job;
  const Shape& shape = job.signature.shape;
  std::uint64_t kind = hash_combine(job.signature.shapes, sizeof(T) + (job.is_on_copy ? 1 : 0));
  kind = hash_combine(kind, reinterpret_cast<std::uintptr_t>(&call.work));
  kind = hash_combine(kind, reinterpret_cast<std::uintptr_t>(job.plan));
  kind = hash_combine(kind, job.input.whole.data == job.output.whole.data ? 1 : 0);
  for (std::size_t d = 1; d < shape.dimensions(); ++d) kind = hash_combine(kind, shape.extent(d));
  for (const std::size_t length : job.input.lengths) kind = hash_combine(kind, length);
  return {kind, job.input.count() + job.output.count()};
}

/// Before the ranks agree: throws unless the stack's settings and the slot's state suit the call.
template <class T, class Space>
void check_stages(PipelineCall<T, Space>& call, Proposal& proposal) {
  Engine& engine = call.engine;
  const Job& job = call.job;
  const Round<T>& whole = call.whole;
  call.binding.validate(engine, whole.call);
  proposal.tensors =
      static_cast<std::uint16_t>(std::min(job.input.lengths.size(), Job::most_tensors));
  proposal.is_cold = engine.ranks > 1 && !engine.warm_calls.has(kind_of(call));
  if (!call.binding.compressor.keeps_state) return;
  describe_input<T>(engine.layout, job, true);
  if (whole.parts.empty()) engine.layout.parts.push_back(whole.input.size());
  for (std::size_t r = 0; r < whole.parts.size(); ++r) {
    if (whole.plan->routes[r].merges) engine.layout.parts.push_back(whole.parts[r].count);
  }
  engine.slots.check(job.signature.slot, engine.layout);
  if (!is_ready<Space>(engine.slots.find(job.signature.slot), engine.layout))
    proposal.is_cold = true;
}

/// The rest of the call, once the ranks have agreed.
template <class T, class Space>
std::optional<double> run_stages(PipelineCall<T, Space>& call, const Proposal& proposal) {
  Engine& engine = call.engine;
  const Job& job = call.job;
  Launcher<Space>& launcher = call.work.launcher;
  const CompressorView<T, Space>& stack = call.binding.compressor;
  const bool is_new_slot = engine.slots.find(job.signature.slot) == nullptr;
  Backup<T, Space> backup{call.work.space};
  std::optional<double> bound;
  const auto run = [&] {
    SlotState* const slot =
        stack.keeps_state ? &open_slot<T>(engine.slots, engine.layout, job, launcher) : nullptr;
    if (engine.ranks == 1) {
      call.place_own(call.whole);
      if (slot != nullptr) add_what_is_owed(*slot, call.whole.output, job.limit(), launcher);
    } else {
      if (proposal.is_cold) backup.take(job.is_on_copy ? std::span<T>{} : call.whole.output, slot);
      const double start = steady_seconds();
      PipelineExchange<T, Space> exchange{call, proposal, slot};
      bound = exchange.run(stack);
      engine.stats.codec_seconds += steady_seconds() - start - exchange.round_seconds;
    }
    call.link.complete();
    if (proposal.is_cold) engine.warm_calls.add(kind_of(call));
  };
  try {
    // A failed transport must be abandoned before the backup waits for the device.
    engine.communicate([&] { proposal.is_cold ? call.allocate_on_all(run) : run(); });
  } catch (...) {
    backup.restore();
    if (!engine.has_failed()) {
      call.link.complete();
      launcher.reset();
    }
    if (is_new_slot) engine.slots.reset(job.signature.slot);
    engine.warm_calls.clear();
    throw;
  }
  // The launcher resizes now, so that the next call need not.
  engine.communicate([&] {
    if (!launcher.reset()) engine.warm_calls.clear();
  });
  return bound;
}

}  // namespace qcomm::detail
