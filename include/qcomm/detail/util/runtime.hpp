#pragma once

#include <Kokkos_Core.hpp>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/process.hpp>
#include <qcomm/detail/util/retire.hpp>

namespace qcomm::detail {

inline void initialize_kokkos([[maybe_unused]] std::optional<int> device) {
#if KOKKOS_VERSION >= 30700
  Kokkos::InitializationSettings settings;
  if (device) settings.set_device_id(*device);
  Kokkos::initialize(settings.set_disable_warnings(true));
#else
  Kokkos::InitArguments arguments;
  arguments.disable_warnings = true;
  Kokkos::initialize(arguments);
#endif
  static const Process starter;
  // If this cannot be registered, Kokkos merely ends with the process.
  static_cast<void>(std::atexit([] {
    if (starter.is_current() && Kokkos::is_initialized()) Kokkos::finalize();
  }));
}

/// Starts Kokkos if nobody has, on `device` if one is given; throws if it has already been
/// finalized.
inline void require_kokkos(std::optional<int> device = {}) {
  static std::mutex mutex;
  static bool was_running = false;
  const std::scoped_lock lock{mutex};
  if (!Kokkos::is_initialized()) {
#if KOKKOS_VERSION >= 30700
    was_running = Kokkos::is_finalized();
#endif
    if (was_running) throw Error("qcomm was called after Kokkos::finalize");
    initialize_kokkos(device);
  }
  was_running = true;
}

/// Owns something that Kokkos forbids to destroy after `Kokkos::finalize`.
template <class T>
struct DeleteWhileKokkosRuns {
  void operator()(T* object) const noexcept {
    if (!Kokkos::is_initialized()) return retire(object);
    delete object;
  }
};

template <class T>
using KokkosOwned = std::unique_ptr<T, DeleteWhileKokkosRuns<T>>;

}  // namespace qcomm::detail
