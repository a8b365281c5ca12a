#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/collectives/allreduce.hpp>
#include <span>
#include <string>

#include "support/any_allreduce.hpp"
#include "support/collective_set.hpp"

// Only for the files that instantiate `OnHost`.

namespace qcomm::test {

template <class C>
class HostAllreduce final : public AnyAllreduce::Interface {
 public:
  HostAllreduce(const C& compressor, const AnyReducer& reducer, const AnyTransport& transport)
      : allreduce_{compressor, reducer, transport} {}

  Outcome reduce(Operation operation, std::span<float> memory, std::size_t margin,
                 const CallOptions& options) override {
    return reduce_inside(operation, memory, margin, options);
  }

  Outcome reduce(Operation operation, std::span<double> memory, std::size_t margin,
                 const CallOptions& options) override {
    return reduce_inside(operation, memory, margin, options);
  }

  void flush() override { allreduce_.flush(); }
  void close() override { allreduce_.close(); }
  [[nodiscard]] Stats stats() const override { return allreduce_.stats(); }
  [[nodiscard]] std::string describe() const override { return allreduce_.describe(); }

 private:
  template <class T>
  Outcome reduce_inside(Operation operation, std::span<T> memory, std::size_t margin,
                        const CallOptions& options) {
    const std::span<T> values = memory.subspan(margin, memory.size() - 2 * margin);
    return operation == Operation::sum ? allreduce_.sum(values, options)
                                       : allreduce_.mean(values, options);
  }

  Allreduce<C, AnyReducer, AnyTransport> allreduce_;
};

template <class C>
class HostCollectives final : public AnyCollectives {
 public:
  HostCollectives(const C& compressor, const AnyReducer& reducer, const AnyTransport& transport)
      : set_{compressor, reducer, transport} {}

  Outcome perform(const Request& request, std::span<float> memory) override {
    return perform_inside(request, memory);
  }

  Outcome perform(const Request& request, std::span<double> memory) override {
    return perform_inside(request, memory);
  }

 private:
  template <class T>
  Outcome perform_inside(const Request& request, std::span<T> memory) {
    return set_.perform(request, memory.subspan(request.input.first, request.input.count),
                        memory.subspan(request.output.first, request.output.count));
  }

  CollectiveSet<C, AnyTransport> set_;
};

template <class C>
std::unique_ptr<AnyCollectives> OnHost<C>::collectives(const C& compressor,
                                                       const AnyReducer& reducer,
                                                       const AnyTransport& transport) {
  return std::make_unique<HostCollectives<C>>(compressor, reducer, transport);
}

template <class C>
AnyAllreduce OnHost<C>::allreduce(const C& compressor, const AnyReducer& reducer,
                                  const AnyTransport& transport) {
  return AnyAllreduce{std::make_unique<HostAllreduce<C>>(compressor, reducer, transport)};
}

}  // namespace qcomm::test
