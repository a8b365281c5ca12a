#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/detail/registry/reducers.hpp>
#include <string_view>
#include <utility>

namespace qcomm {

/// An `Allreduce` whose compressor and reducer are chosen at run time, such as `"none"`,
/// `"block(4)/ring"` or `"ef + hadamard + block(bits=2, seed=7)"`. It gives the bits of that stack
/// written as types, and shares its saved state. docs/training-loops.md lists the names.
template <class T, class Instance = detail::FollowBuffer>
class AnyAllreduce : public Allreduce<AnyCompressor, detail::ChosenReducer, T, Instance> {
 public:
  /// Throws `InvalidArgument`, with the valid names, for a string that it cannot read.
  AnyAllreduce(std::string_view stack, T transport, Instance instance = {})
      : AnyAllreduce{detail::parse_stack(stack), std::move(transport), std::move(instance)} {}

 private:
  AnyAllreduce(const detail::ChosenStack& stack, T transport, Instance instance)
      : Allreduce<AnyCompressor, detail::ChosenReducer, T, Instance>{
            stack.compressor, stack.reducer, std::move(transport), std::move(instance)} {}
};

}  // namespace qcomm
