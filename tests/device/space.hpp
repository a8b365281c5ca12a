#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <span>
#include <vector>

// The device that tests run on: the GPU if Kokkos has one, else the simulated one.

#ifndef QCOMM_GPU
#include "device/simulator/device.hpp"
#endif

namespace qcomm::test {

#ifdef QCOMM_GPU
using DeviceSpace = detail::GpuSpace;

template <class T>
using DeviceView = Kokkos::View<T*, DeviceSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

inline DeviceSpace new_instance() {
  return Kokkos::Experimental::partition_space(DeviceSpace{}, std::vector<int>{1})[0];
}
#else
using DeviceSpace = simulator::Device;
using simulator::DeviceView;

inline DeviceSpace new_instance() { return DeviceSpace::with_new_stream(); }
#endif

/// A copy of host values in the memory of a space.
template <class T, class Space = DeviceSpace>
class Mirror {
  using B = detail::Backend<Space>;

 public:
  /// The copy is only queued, as a program's own kernel would be. It starts `shift` elements past
  /// an aligned address.
  Mirror(const Space& space, std::span<T> host, std::size_t shift = 0)
      : space_{space}, host_{host} {
    std::byte* const memory = memory_.reserve((shift + host.size() + 1) * sizeof(T));
    values_ = {reinterpret_cast<T*>(memory) + shift, host.size()};
    B::copy(space_, values_.data(), host_.data(), host_.size_bytes());
  }

  [[nodiscard]] std::span<T> values() const { return values_; }

  /// All but `margin` values at each end.
  [[nodiscard]] DeviceView<T> view(std::size_t margin = 0) const {
    return DeviceView<T>{values_.data() + margin, values_.size() - 2 * margin};
  }

  /// Copies back on another instance, so that work left unfinished on the first would show.
  void fetch() const {
    const Space other{};
    B::copy(other, host_.data(), values_.data(), host_.size_bytes());
    B::fence(other);
  }

 private:
  Space space_;
  std::span<T> host_;
  detail::Scratch<typename B::Memory> memory_{"test::mirror"};
  std::span<T> values_;
};

}  // namespace qcomm::test
