#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/detail/exec/arithmetic_probe.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/protocols/link.hpp>
#include <qcomm/detail/util/backoff.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

class AnyWorkspace {
 public:
  AnyWorkspace() = default;
  AnyWorkspace(const AnyWorkspace&) = delete;
  AnyWorkspace& operator=(const AnyWorkspace&) = delete;
  virtual ~AnyWorkspace() = default;

  [[nodiscard]] virtual std::size_t bytes() const = 0;

  /// After a failure, lets queued kernels end, so that they leave the caller's buffer alone. The
  /// wait is bounded, since the program's own work may be what is stuck.
  virtual void settle() noexcept = 0;

  KokkosOwned<AnyWorkspace> next;  ///< The workspace of another execution space, if any.
};

/// An execution-space instance, and the memory that a collective keeps for its calls there.
template <class Space>
class Workspace final : public AnyWorkspace {
  using B = Backend<Space>;

 public:
  explicit Workspace(Space instance) : space{std::move(instance)} {}

  [[nodiscard]] std::size_t bytes() const override {
    return messages.size() + codec.size() + decoded.size() + control.size() + pinned.size() +
           statuses.size() + fetched.size() + sources_.size() + launcher.bytes() +
           message_launcher.bytes();
  }

  void settle() noexcept override {
    if constexpr (B::is_device) {
      const double start = steady_seconds();
      try {
        while (!StreamAccess<Space>::is_idle(space) && steady_seconds() < start + 10) {
          pause_after(steady_seconds() - start);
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
  void check(const void* buffer, std::size_t count) {
    if (count != 0) B::check(space, buffer);
    if constexpr (B::is_device) {
      if (!probed_) require_ieee_arithmetic(space, summary_scratch());
      probed_ = true;
    }
  }

  /// The plan's sources, where kernels can read them. Plans outlive the workspace.
  const Source* sources_of(const Plan& plan) {
    const std::span<const Source> sources{plan.sources};
    if (uploaded_ != &plan) {
      uploaded_ = nullptr;  // If the memory cannot grow, it is gone.
      B::copy(space, sources_.reserve(sources.size_bytes()), sources.data(), sources.size_bytes());
      uploaded_ = &plan;
    }
    return reinterpret_cast<const Source*>(sources_.data());
  }

  Space space;
  std::unique_ptr<Link> link;
  Scratch<typename B::Memory> messages{"qcomm::messages"};
  Scratch<typename B::Memory> codec{"qcomm::codec"};
  Scratch<typename B::Memory> decoded{"qcomm::decoded"};
  Scratch<typename B::Memory> control{"qcomm::control"};
  Scratch<typename B::Memory> statuses{"qcomm::statuses"};
  Scratch<typename B::PinnedMemory> fetched{"qcomm::fetched"};  ///< The host's copy of `statuses`.
  Scratch<typename B::PinnedMemory> pinned{"qcomm::pinned"};
  Launcher<Space> launcher{space};          ///< Its memory lasts for a call.
  Launcher<Space> message_launcher{space};  ///< Its memory lasts for one message.

 private:
  Scratch<typename B::Memory> sources_{"qcomm::sources"};
  const Plan* uploaded_ = nullptr;
  bool probed_ = false;
};

}  // namespace qcomm::detail
