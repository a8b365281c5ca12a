#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <qcomm/collectives/any_allreduce.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/planning/detail/rank_group.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail {

/// Real sums, on a buffer in the memory of the planner's space.
template <class Value, class T, class Space>
class RealTrials final : public Trials<Value> {
  using B = Backend<Space>;

 public:
  RealTrials(const T& transport, const Space& space) : transport_{&transport}, space_{&space} {}

  void reserve(std::size_t count) override {
    values_ = reinterpret_cast<Value*>(memory_.reserve(count * sizeof(Value)));
  }

  void write(std::size_t offset, std::span<const Value> from) override {
    B::copy(*space_, values_ + offset, from.data(), from.size_bytes());
    B::fence(*space_);
  }

  void read(std::span<Value> to) override {
    B::copy(*space_, to.data(), values_, to.size_bytes());
    B::fence(*space_);
  }

  void use(const std::string& stack) override {
    allreduce_ = std::make_unique<AnyAllreduce<T, Space>>(stack, *transport_, *space_);
  }

  Measurement sum(std::size_t offset, std::size_t count, std::size_t calls,
                  const Shape& shape) override {
    const Stats before = allreduce_->stats();
    const double start = steady_seconds();
    Outcome outcome;
    for (std::size_t call = 0; call < calls; ++call)
      outcome = allreduce_->sum(part(offset + call * count, count), {.shape = shape});
    const Stats after = allreduce_->stats();
    const auto each = [&](auto total) {
      return static_cast<double>(total) / static_cast<double>(calls);
    };
    return {each(steady_seconds() - start), each(after.codec_seconds - before.codec_seconds),
            each(after.wire_bytes - before.wire_bytes), outcome.bound};
  }

 private:
  auto part(std::size_t offset, std::size_t count) const {
    if constexpr (B::is_device) {
      return Kokkos::View<Value*, typename B::Memory, Kokkos::MemoryUnmanaged>(values_ + offset,
                                                                               count);
    } else {
      return std::span{values_ + offset, count};
    }
  }

  const T* transport_;
  const Space* space_;
  Scratch<typename B::Memory> memory_{"qcomm::planning"};
  Value* values_ = nullptr;
  std::unique_ptr<AnyAllreduce<T, Space>> allreduce_;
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
