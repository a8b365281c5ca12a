#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <span>
#include <string>
#include <type_traits>

#include "device/simulator/stream.hpp"
#include "device/simulator/team.hpp"
#include "device/simulator/warp.hpp"

// A GPU for tests on a CPU, as strict as a real one may be: the host cannot touch its memory,
// nothing runs before a fence, and kernels run in their GPU form.

namespace qcomm::test::simulator {

/// Stands in for an execution-space instance. Copies share the stream.
class Device {
 public:
  /// The calling thread's default stream.
  Device() : stream_{default_stream()} {}

  static Device with_new_stream() { return Device{std::make_shared<Stream>()}; }

  [[nodiscard]] Stream& stream() const { return *stream_; }

 private:
  explicit Device(std::shared_ptr<Stream> stream) : stream_{std::move(stream)} {}

  static std::shared_ptr<Stream> default_stream() {
    thread_local const auto stream = std::make_shared<Stream>();
    return stream;
  }

  std::shared_ptr<Stream> stream_;
};

/// Stands in for an unmanaged View of device memory.
template <class T>
struct DeviceView {
  DeviceView(T* first, std::size_t count) : values{first, count} {}

  std::span<T> values;
};

/// Stands in for a span of libcu++, which may refer to host or to device memory.
template <class T>
struct EitherSpan {
  std::span<T> values;
};

}  // namespace qcomm::test::simulator

namespace qcomm::detail {

template <>
struct Backend<test::simulator::Device> : DeviceTuning {
  using Device = test::simulator::Device;
  using Memory = test::simulator::DeviceMemory;
  using PinnedMemory = Kokkos::HostSpace;

  template <class Other>
  static constexpr bool reaches = std::is_same_v<Other, Memory>;

  static std::string describe() { return "simulated device"; }
  /// Small, so that tests have several rounds.
  static constexpr std::size_t values_in_round = std::size_t{1} << 19;

  /// It takes all memory but its own for that of device 1.
  static void check(const Device& device, const void* buffer) {
    if (buffer == nullptr) return;
    MemoryPlace{MemoryPlace::Kind::device, device.stream().arena().holds(buffer) ? 0 : 1}
        .require_device(0, false);
  }

  template <class Kernel>
  static void launch(const Device& device, const Kernel& kernel, std::size_t tiles) {
    static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) < 512);
    if (tiles == 0) return;
    device.stream().enqueue(Kernel::label, [grid = TileGrid<Kernel>{kernel, tiles}] {
      const StandardFloatEnvironment environment;
      test::simulator::run_grid(grid);
      return true;
    });
  }

  static std::size_t teams_at_once(const Device& /*device*/) { return 3; }
  static std::size_t large_teams_at_once(const Device& /*device*/) { return 2; }

  template <class Kernel>
  static void launch_teams(const Device& device, const Kernel& kernel, int teams) {
    static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) < 512);
    device.stream().enqueue(Kernel::label, [kernel, teams] {
      const StandardFloatEnvironment environment;
      for (const int team : test::simulator::shuffled(static_cast<std::size_t>(teams))) {
        test::simulator::run_team(kernel, team);
      }
      return true;
    });
  }

  static void copy(const Device& device, void* to, const void* from, std::size_t bytes) {
    if (bytes == 0) return;
    const bool to_host = !device.stream().arena().holds(to);
    device.stream().enqueue(to_host ? "copy to host" : "copy to device", [=] {
      std::memcpy(to, from, bytes);
      return true;
    });
  }

  static void clear(const Device& device, void* to, std::size_t bytes) {
    device.stream().enqueue("clear", [=] {
      std::memset(to, 0, bytes);
      return true;
    });
  }

  static void fence(const Device& device) { device.stream().fence(); }
};

template <>
struct StreamAccess<test::simulator::Device> {
  using Device = test::simulator::Device;

  static int device() { return 0; }
  static void select_device(const Device& device) { device.stream().arena().select(); }
  static test::simulator::Stream* stream(const Device& device) { return &device.stream(); }
  static bool is_idle(const Device& device) { return device.stream().advance(); }
  static bool holds(const void* address) {
    return test::simulator::Arena::of_this_thread()->holds(address);
  }

  using Stream = test::simulator::Stream*;
  using Event = test::simulator::Event*;

  static Stream make_stream() {
    auto made = std::make_shared<test::simulator::Stream>();
    made->is_eager = true;
    made->owner = made;
    return made.get();
  }

  static Event make_event() { return new test::simulator::Event; }
  static void destroy(Stream made) { std::exchange(made->owner, nullptr); }
  static void destroy(Event made) { delete made; }
  static void record(Event event, Stream on) { *event = on->record(); }
  static void wait(Stream on, Event event) { on->wait(*event); }
};

template <class T>
struct BufferTraits<test::simulator::DeviceView<T>> {
  using Value = T;
  using Memory = test::simulator::DeviceMemory;
  using Space = test::simulator::Device;

  static Buffer<T> open(const test::simulator::DeviceView<T>& view) { return {view.values, {}}; }
};

template <class T>
struct BufferTraits<const test::simulator::DeviceView<T>>
    : BufferTraits<test::simulator::DeviceView<T>> {};

template <class T>
struct BufferTraits<test::simulator::EitherSpan<T>> : BufferTraits<std::span<T>> {
  using Device = test::simulator::Device;

  static Buffer<T> open(const test::simulator::EitherSpan<T>& span) { return {span.values, {}}; }
};

}  // namespace qcomm::detail
