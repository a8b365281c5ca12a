#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <qcomm/detail/engine/job.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <qcomm/detail/exec/tiles/rearrange.hpp>
#include <span>
#include <utility>

// Makes a slot's state ready for a call, under any reducer.

namespace qcomm::detail {

/// Sets all of the layout but its parts. `uses_view_shape` says whether a View's own shape counts.
template <class T>
void describe_input(SlotLayout& layout, const Job& job, bool uses_view_shape) {
  const bool is_view_shape = uses_view_shape && job.given_shape.dimensions() == 0;
  layout.reset(sizeof(T), is_view_shape ? job.view_shape : job.shape);
  const Arrangement& arrangement = job.input.whole.arrangement;
  if (!arrangement.is_row_major()) {
    layout.shape_in_memory =
        is_view_shape ? shape_of(arrangement.extents_in_memory()) : job.given_shape;
  }
  for (const RawTensor& tensor : job.input.tensors) {
    if (tensor.count != 0) layout.tensors.push_back({tensor.count, tensor.extents_hash});
  }
}

/// Whether `open_slot` would allocate nothing.
template <class Space>
bool is_ready(const SlotState* state, const SlotLayout& layout) {
  if (state == nullptr || state->layout.is_in_memory_order) return false;
  for (const StateArray& array : state->arrays) {
    if (!array.is_on<Space>()) return false;
  }
  return state->layout.parts == layout.parts &&
         (layout.tensors.empty() || state->layout.tensors == layout.tensors);
}

template <class T, class Space>
void each_owed(SlotState& state, const Space& space, FunctionRef<void(std::span<T>)> visit) {
  for (std::size_t index = 0; index < state.arrays.size(); ++index) {
    if (state.layout.is_owed(state.arrays[index].size()))
      visit(state.array<T>(index, space, state.layout.count()));
  }
}

/// Puts owed values that were saved in the order of the job's memory into row-major order.
template <class T, class Space>
void leave_memory_order(SlotState& state, const Job& job, Launcher<Space>& launcher) {
  const auto tensors = job.input.all();
  const auto is_row_major = [](const RawTensor& tensor) {
    return tensor.arrangement.is_row_major() || !tensor.arrangement.contiguous;
  };
  // Format 1 knows neither gaps nor complex elements.
  if (!job.is_whole || job.input.components != 1 ||
      std::all_of(tensors.begin(), tensors.end(), is_row_major))
    return;
  // The arrays change only once nothing more can fail.
  PodVector<T*> changes;
  each_owed<T>(state, launcher.space(), [&](std::span<T> owed) {
    T* const ordered = launcher.template take<T>(owed.size());
    launcher.copy(ordered, owed.data(), owed.size());
    std::size_t at = 0;
    for (const RawTensor& tensor : owed.empty() ? tensors.first(0) : tensors) {
      if (!is_row_major(tensor))
        rearrange(launcher, owed.data() + at, tensor.arrangement,
                  std::span{ordered + at, tensor.count}, true);
      at += tensor.count;
    }
    changes.push_back(ordered);
  });
  T** next = changes.begin();
  each_owed<T>(state, launcher.space(),
               [&](std::span<T> owed) { launcher.copy(owed.data(), *next++, owed.size()); });
}

/// Opens the job's slot, whose state must fit `layout`. It moves the arrays to the launcher's
/// space, and applies what is pending. Even if it throws, the state means what it did.
template <class T, class Space>
SlotState& open_slot(Slots& slots, const SlotLayout& layout, const Job& job,
                     Launcher<Space>& launcher) {
  SlotState& state = slots.open(job.signature.slot, layout);
  if (!is_ready<Space>(&state, layout)) {
    for (StateArray& array : state.arrays) array.on(launcher.space(), array.size());
    SlotLayout next = layout;
    if (layout.tensors.empty()) next.tensors = state.layout.tensors;
    if (state.layout.is_in_memory_order && state.layout.shape == layout.shape_in_memory)
      leave_memory_order<T>(state, job, launcher);
    state.layout = std::move(next);
  }
  state.was_used = true;
  state.may_restart = state.may_restart || !state.layout.tensors.empty();
  const PendingFactors pending = std::exchange(state.factors, {});
  // An infinite factor would turn zeros into NaN.
  const double factor =
      std::min<double>(pending.of_any * (job.operation == Operation::mean ? pending.of_mean : 1),
                       std::numeric_limits<T>::max());
  if (factor != 1) {
    each_owed<T>(state, launcher.space(), [&](std::span<T> owed) {
      multiply(launcher.space(), owed, static_cast<T>(factor));
    });
  }
  return state;
}

/// A single rank runs no compressor. If it has loaded the states of more ranks, it adds what they
/// owed to its first result that is usable.
template <class T, class Space>
void add_what_is_owed(SlotState& state, std::span<T> values, double limit,
                      Launcher<Space>& launcher) {
  if (state.arrays.empty()) return;
  const std::span scratch{launcher.template take<std::byte>(max_summary_bytes), max_summary_bytes};
  each_owed<T>(state, launcher.space(), [&](std::span<T> owed) {
    add_scaled(launcher.space(), values.data(), std::span<const T>{owed}, T{1});
  });
  if (measure_norms(launcher.space(), std::span<const T>{values}, false, scratch).largest < limit)
    state.arrays.clear();
}

}  // namespace qcomm::detail
