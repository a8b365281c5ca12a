#pragma once

#include <chrono>
#include <cstddef>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/exec/arithmetic_probe.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/protocols/plan.hpp>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace qcomm::detail {

class AnyWorkspace {
 public:
  AnyWorkspace() = default;
  AnyWorkspace(const AnyWorkspace&) = delete;
  AnyWorkspace& operator=(const AnyWorkspace&) = delete;
  virtual ~AnyWorkspace() = default;

  [[nodiscard]] virtual const void* kind() const = 0;
  [[nodiscard]] virtual std::size_t bytes() const = 0;

  /// After a failure, lets queued kernels end, so that they leave the caller's buffer alone. The
  /// wait is bounded, since the program's own work may be what is stuck.
  virtual void settle() noexcept = 0;
};

/// An execution-space instance, and the memory that a collective keeps for its calls there.
template <class Space>
class Workspace final : public AnyWorkspace {
  using B = Backend<Space>;

 public:
  static constexpr char tag = 0;  ///< Its address tells the kinds of workspace apart.

  explicit Workspace(Space instance) : space{std::move(instance)} {}

  [[nodiscard]] const void* kind() const override { return &tag; }

  [[nodiscard]] std::size_t bytes() const override {
    return messages.size() + codec.size() + decoded.size() + control.size() + pinned.size() +
           sources_.size() + launcher.bytes();
  }

  void settle() noexcept override {
    if constexpr (B::is_device) {
      const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds{10};
      try {
        while (!StreamAccess<Space>::is_idle(space) && std::chrono::steady_clock::now() < limit) {
          std::this_thread::yield();
        }
      } catch (const std::exception&) {
        return;  // A device that has failed runs nothing more.
      }
    }
  }

  [[nodiscard]] std::span<std::byte> summary_scratch() {
    return {control.reserve(max_summary_bytes), max_summary_bytes};
  }

  /// Throws if this instance cannot keep qcomm's guarantees on the buffer.
  void check(const void* buffer) {
    B::check(space, buffer);
    if constexpr (B::is_device) {
      if (!probed_) require_ieee_arithmetic(space, summary_scratch());
      probed_ = true;
    }
  }

  /// The plan's sources, where kernels can read them. Plans outlive the workspace.
  const Source* sources_of(const Plan& plan) {
    const std::span<const Source> sources{plan.sources};
    if (uploaded_ != &plan) {
      B::copy(space, sources_.reserve(sources.size_bytes()), sources.data(), sources.size_bytes());
      uploaded_ = &plan;
    }
    return reinterpret_cast<const Source*>(sources_.data());
  }

  Space space;
  Scratch<typename B::Memory> messages{"qcomm::messages"};
  Scratch<typename B::Memory> codec{"qcomm::codec"};
  Scratch<typename B::Memory> decoded{"qcomm::decoded"};
  Scratch<typename B::Memory> control{"qcomm::control"};
  Scratch<typename B::PinnedMemory> pinned{"qcomm::pinned"};
  Launcher<Space> launcher{space};  ///< For staged compressors.

  // For staging: the batch being posted, and the receives in flight with each batch's count.
  std::vector<Send> sends;
  std::vector<Receive> receives;
  std::vector<std::size_t> batch_sizes;

 private:
  Scratch<typename B::Memory> sources_{"qcomm::sources"};
  const Plan* uploaded_ = nullptr;
  bool probed_ = false;
};

}  // namespace qcomm::detail
