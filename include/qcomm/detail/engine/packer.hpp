#pragma once

#include <cstddef>
#include <qcomm/detail/engine/operand.hpp>
#include <qcomm/detail/exec/tiles/convert.hpp>
#include <qcomm/detail/exec/tiles/rearrange.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// The lengths of the stretches of a complex buffer, each of which becomes two planes. Without any,
/// the buffer's values stay in their order.
struct PlaneLengths {
  std::span<const std::size_t> lengths{};
  std::size_t unit = 1;  ///< The real values that a length of 1 stands for.
};

/// Copies between the caller's tensors and an array of `T` that has their values end to end. All
/// counts are those of real values.
template <class T, class Space>
class Packer {
 public:
  explicit Packer(const Space& space) : launcher_{space} {}

  /// How many values of spare memory `plan` needs. Planes take a second pass, and that memory,
  /// unless each stretch lies in one row-major tensor.
  static std::size_t spare_values(const FlatBuffer& buffer, PlaneLengths planes) {
    const bool is_direct = each_stretch(buffer, planes, [](T* /*pairs*/, std::size_t /*count*/) {});
    return is_direct ? 0 : buffer.count();
  }

  /// Prepares the copy into `values`, or out of them if not `inward`, so that `run` cannot fail for
  /// lack of memory. The tensors' elements have only moved if `is_copy`.
  void plan(const FlatBuffer& buffer, PlaneLengths planes, T* values, T* spare, bool inward,
            bool is_copy) {
    clear();
    inward_ = inward;
    for (const RawTensor& tensor : buffer.all()) {
      if (tensor.count != 0) Backend<Space>::check(launcher_.space(), tensor.data);
    }
    T* next = values;
    const auto separate = [&](T* pairs, std::size_t count) {
      if (count != 0) planes_.push_back(Rearrange<T>::into_planes(pairs, next, count, inward));
      next += count;
    };
    if (planes.lengths.empty()) {
      list_tensors(buffer, values, is_copy);
    } else if (spare_values(buffer, planes) == 0) {
      each_stretch(buffer, planes, separate);
    } else {
      list_tensors(buffer, spare, is_copy);
      for (const std::size_t length : planes.lengths)
        separate(spare + (next - values), length * planes.unit);
    }
    using Memory = Launcher<Space>;
    const std::size_t lists = Memory::template bytes_to_run<Convert<T>>(copies_.size()) +
                              Memory::template bytes_to_run<Rearrange<T>>(rearranged_.size()) +
                              Memory::template bytes_to_run<Rearrange<T>>(planes_.size());
    launcher_.reset();
    launcher_.leave_room(Backend<Space>::is_device ? lists : 0, lists);
  }

  /// Makes `run` do nothing.
  void clear() {
    copies_.clear();
    rearranged_.clear();
    planes_.clear();
  }

  /// The copy is complete on return.
  void run() {
    const auto launch = [this](const auto& jobs) {
      launcher_.run(jobs.size(), [&](std::size_t i) { return jobs[i]; });
    };
    if (!inward_) launch(planes_);
    launch(copies_);
    launch(rearranged_);
    if (inward_) launch(planes_);
    Backend<Space>::fence(launcher_.space());
    launcher_.reset();
  }

  [[nodiscard]] std::size_t bytes() const { return launcher_.bytes(); }

 private:
  /// Visits each stretch where it lies, and returns false at one that is not in a row-major tensor.
  static bool each_stretch(const FlatBuffer& buffer, PlaneLengths planes,
                           FunctionRef<void(T*, std::size_t)> visit) {
    const RawTensor* tensor = buffer.all().data();
    std::size_t used = 0;
    for (const std::size_t length : planes.lengths) {
      const std::size_t count = length * planes.unit;
      if (count == 0) continue;
      for (; used == tensor->count; used = 0) ++tensor;
      if (!tensor->arrangement.is_row_major() || count > tensor->count - used) return false;
      visit(static_cast<T*>(tensor->data) + used, count);
      used += count;
    }
    return true;
  }

  void list_tensors(const FlatBuffer& buffer, T* values, bool is_copy) {
    for (const RawTensor& tensor : buffer.all()) {
      const Convert<T> copy{tensor.data, values, tensor.count, buffer.element, inward_, is_copy};
      if (tensor.arrangement.is_row_major()) {
        copies_.push_back(copy);
      } else {
        rearranged_.push_back({copy, tensor.arrangement, buffer.components});
      }
      values += tensor.count;
    }
  }

  Launcher<Space> launcher_;
  PodVector<Convert<T>> copies_;
  PodVector<Rearrange<T>> rearranged_;
  PodVector<Rearrange<T>> planes_;
  bool inward_ = false;
};

/// Whether a call can work in the operand's own memory, as values of `T`.
template <class T>
bool is_plain(const Operand& operand) {
  bool plain = operand.element == element_kind<T> && !operand.is_list;
  if (plain)
    operand.each_tensor(
        [&](const RawTensor& tensor) { plain = tensor.arrangement.is_row_major(); });
  return plain;
}

}  // namespace qcomm::detail
