#include "support/any_allreduce.hpp"

#include <variant>

namespace qcomm::test {

AnyAllreduce::AnyAllreduce(const Stack& stack, const AnyTransport& transport)
    : AnyAllreduce{std::visit(
          [&](const auto& compressor) {
            return make_host_allreduce(compressor, stack.reducer, transport);
          },
          stack.compressor)} {}

}  // namespace qcomm::test
