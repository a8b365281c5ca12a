#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/core/transport.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

namespace qcomm::test {

/// Any `HostTransport`, chosen at run time. An optional member that it lacks gets the default that
/// the library would use. Copies share one transport.
class AnyTransport {
 public:
  template <class T>
    requires(!std::same_as<T, AnyTransport>) && Transport<T> && HostTransport<T>
  AnyTransport(T transport) : held_{std::make_shared<Holder<T>>(std::move(transport))} {}

  [[nodiscard]] int rank() const { return held_->rank(); }
  [[nodiscard]] int size() const { return held_->size(); }
  [[nodiscard]] std::string describe() const { return held_->describe(); }
  [[nodiscard]] bool reads_device_memory() const { return held_->reads_device_memory(); }
  [[nodiscard]] bool receives_up_to() const { return held_->receives_up_to(); }
  [[nodiscard]] bool prefers_sum(std::size_t bytes) const { return held_->prefers_sum(bytes); }

  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    return held_->message_bytes(on_device);
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    held_->post(sends, receives);
  }

  void post_sum(std::span<std::uint32_t> words) { held_->post_sum(words); }
  void wait() { held_->wait(); }
  void abandon() { held_->abandon(); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    [[nodiscard]] virtual int rank() const = 0;
    [[nodiscard]] virtual int size() const = 0;
    [[nodiscard]] virtual std::string describe() const = 0;
    [[nodiscard]] virtual bool reads_device_memory() const = 0;
    [[nodiscard]] virtual bool receives_up_to() const = 0;
    [[nodiscard]] virtual bool prefers_sum(std::size_t bytes) const = 0;
    [[nodiscard]] virtual std::size_t message_bytes(bool on_device) const = 0;
    virtual void post(std::span<const Send> sends, std::span<const Receive> receives) = 0;
    virtual void post_sum(std::span<std::uint32_t> words) = 0;
    virtual void wait() = 0;
    virtual void abandon() = 0;
  };

  template <class T>
  struct Holder final : Interface {
    explicit Holder(T held) : transport{std::move(held)} {}

    [[nodiscard]] int rank() const override { return transport.rank(); }
    [[nodiscard]] int size() const override { return transport.size(); }
    [[nodiscard]] std::string describe() const override { return transport.describe(); }

    [[nodiscard]] bool reads_device_memory() const override {
      if constexpr (requires(const T& t) { t.reads_device_memory(); }) {
        return transport.reads_device_memory();
      } else {
        return false;
      }
    }

    [[nodiscard]] bool receives_up_to() const override {
      if constexpr (requires(const T& t) { t.receives_up_to(); }) {
        return transport.receives_up_to();
      } else {
        return false;
      }
    }

    [[nodiscard]] bool prefers_sum([[maybe_unused]] std::size_t bytes) const override {
      if constexpr (SummingTransport<T>) {
        return transport.prefers_sum(bytes);
      } else {
        return false;
      }
    }

    [[nodiscard]] std::size_t message_bytes([[maybe_unused]] bool on_device) const override {
      if constexpr (requires(const T& t) { t.message_bytes(true); }) {
        return transport.message_bytes(on_device);
      } else {
        return 0;
      }
    }

    void post(std::span<const Send> sends, std::span<const Receive> receives) override {
      transport.post(sends, receives);
    }

    void post_sum([[maybe_unused]] std::span<std::uint32_t> words) override {
      if constexpr (SummingTransport<T>) {
        transport.post_sum(words);
      } else {
        throw std::logic_error{"post_sum was called although prefers_sum is false"};
      }
    }

    void wait() override { transport.wait(); }

    void abandon() override {
      if constexpr (requires(T& t) { t.abandon(); }) transport.abandon();
    }

    T transport;
  };

  std::shared_ptr<Interface> held_;
};

}  // namespace qcomm::test
