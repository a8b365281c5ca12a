#include "support/any_allreduce.hpp"

#include <variant>

namespace qcomm::test {

AnyAllreduce::AnyAllreduce(const Stack& stack, const AnyTransport& transport)
    : AnyAllreduce{std::visit(
          [&]<class C>(const C& compressor) {
            return OnHost<C>::allreduce(compressor, stack.reducer, transport);
          },
          stack.compressor)} {}

std::unique_ptr<AnyCollectives> host_collectives(const Stack& stack,
                                                 const AnyTransport& transport) {
  return std::visit(
      [&]<class C>(const C& compressor) {
        return OnHost<C>::collectives(compressor, stack.reducer, transport);
      },
      stack.compressor);
}

}  // namespace qcomm::test
