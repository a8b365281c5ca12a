#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <qcomm/collectives/any_allreduce.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/planning/detail/rank_group.hpp>
#include <qcomm/streams/compress.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail {

/// Holds the trials' buffer in the memory of the planner's space.
template <class Value, class Space>
class BufferedTrials : public Trials<Value> {
  using B = Backend<Space>;

 public:
  void reserve(std::size_t count) final {
    values_ = reinterpret_cast<Value*>(memory_.reserve(count * sizeof(Value)));
  }

  void write(std::size_t offset, std::span<const Value> from) final {
    B::copy(*space_, values_ + offset, from.data(), from.size_bytes());
    B::fence(*space_);
  }

  void read(std::span<Value> to) final {
    B::copy(*space_, to.data(), values_, to.size_bytes());
    B::fence(*space_);
  }

 protected:
  explicit BufferedTrials(const Space& space) : space_{&space} {}
  ~BufferedTrials() = default;

  template <class X>
  static auto as_buffer(X* first, std::size_t count) {
    if constexpr (B::is_device) {
      return Kokkos::View<X*, typename B::Memory, Kokkos::MemoryUnmanaged>(first, count);
    } else {
      return std::span{first, count};
    }
  }

  [[nodiscard]] auto part(std::size_t offset, std::size_t count) const {
    return as_buffer(values_ + offset, count);
  }

  [[nodiscard]] const Space& space() const { return *space_; }

 private:
  const Space* space_;
  Scratch<typename B::Memory> memory_{"qcomm::planning"};
  Value* values_ = nullptr;
};

/// Each call is an allreduce.
template <class Value, class T, class Space>
class SumTrials final : public BufferedTrials<Value, Space> {
 public:
  SumTrials(const T& transport, const Space& space)
      : BufferedTrials<Value, Space>{space}, transport_{&transport} {}

  void use(const std::string& stack) override {
    allreduce_ = std::make_unique<AnyAllreduce<T, Space>>(stack, *transport_, this->space());
  }

  Measurement run(std::size_t offset, std::size_t count, std::size_t calls,
                  const Shape& shape) override {
    const Stats before = allreduce_->stats();
    const double start = steady_seconds();
    Outcome outcome;
    for (std::size_t call = 0; call < calls; ++call)
      outcome = allreduce_->sum(this->part(offset + call * count, count), {.shape = shape});
    const Stats after = allreduce_->stats();
    const auto each = [&](auto total) {
      return static_cast<double>(total) / static_cast<double>(calls);
    };
    return {each(steady_seconds() - start), each(after.codec_seconds - before.codec_seconds),
            each(after.wire_bytes - before.wire_bytes), outcome.bound};
  }

 private:
  const T* transport_;
  std::unique_ptr<AnyAllreduce<T, Space>> allreduce_;
};

/// Each call compresses this rank's values into a stream, and restores them. What it throws on any
/// rank is thrown on all.
template <class Value, class Space>
class CopyTrials final : public BufferedTrials<Value, Space> {
 public:
  CopyTrials(RankGroup& group, const Space& space)
      : BufferedTrials<Value, Space>{space}, group_{&group} {}

  void use(const std::string& stack) override { compressor_ = AnyCompressor{stack}; }

  Measurement run(std::size_t offset, std::size_t count, std::size_t calls,
                  const Shape& shape) override {
    Measurement mean;
    std::string fault;
    try {
      const std::size_t room = max_compressed_bytes<Value>(compressor_, count);
      std::byte* const bytes = stream_.reserve(room);
      for (std::size_t call = 0; call < calls; ++call) {
        const auto values = this->part(offset + call * count, count);
        const double start = steady_seconds();
        const std::size_t size =
            compress_into(compressor_, values, this->as_buffer(bytes, room), shape, this->space());
        decompress(compressor_, this->as_buffer(bytes, size), values, this->space());
        mean.seconds += (steady_seconds() - start) / static_cast<double>(calls);
        mean.wire_bytes += static_cast<double>(size) / static_cast<double>(calls);
        mean.bound = inspect(this->as_buffer(bytes, size)).bound;
      }
    } catch (const InvalidArgument& error) {
      fault = error.what();
    }
    group_->refuse(fault);
    mean.codec_seconds = mean.seconds;
    // A relative bound follows each rank's own range.
    if (const double largest = group_->largest(mean.bound.value_or(-1)); largest >= 0)
      mean.bound = largest;
    return mean;
  }

 private:
  RankGroup* group_;
  AnyCompressor compressor_;
  Scratch<typename Backend<Space>::Memory> stream_{"qcomm::planning"};
};

/// Shares numbers by summing a row for each rank, which is exact.
template <class T, class Space>
class TransportGroup final : public RankGroup {
 public:
  TransportGroup(const T& transport, const Space& space)
      : RankGroup{transport.rank(), transport.size()},
        space_{&space},
        allreduce_{{}, {}, transport, space} {}

 private:
  void add_up(std::span<double> numbers) override {
    using B = Backend<Space>;
    auto* const there = reinterpret_cast<double*>(memory_.reserve(numbers.size_bytes()));
    B::copy(*space_, there, numbers.data(), numbers.size_bytes());
    allreduce_.sum(
        Kokkos::View<double*, typename B::Memory, Kokkos::MemoryUnmanaged>(there, numbers.size()));
    B::copy(*space_, numbers.data(), there, numbers.size_bytes());
    B::fence(*space_);
  }

  const Space* space_;
  Allreduce<Uncompressed, Tree, T, Space> allreduce_;
  Scratch<typename Backend<Space>::Memory> memory_{"qcomm::planning"};
};

}  // namespace qcomm::detail
