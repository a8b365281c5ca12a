#pragma once

#include <qcomm/detail/exec/isa.hpp>
#include <vector>

namespace qcomm::test {

/// The instruction sets up to the one in use, which the processor and QCOMM_ISA decide.
inline std::vector<detail::Isa> usable_isas() {
  std::vector<detail::Isa> usable;
  for (const auto isa : {detail::Isa::baseline, detail::Isa::avx2, detail::Isa::avx512}) {
    if (isa <= detail::active_isa().load()) usable.push_back(isa);
  }
  return usable;
}

/// While it lives, CPU kernels use the given instruction set.
class ScopedIsa {
 public:
  explicit ScopedIsa(detail::Isa isa) : saved_{detail::active_isa().exchange(isa)} {}
  ScopedIsa(const ScopedIsa&) = delete;
  ScopedIsa& operator=(const ScopedIsa&) = delete;
  ~ScopedIsa() { detail::active_isa() = saved_; }

 private:
  detail::Isa saved_;
};

}  // namespace qcomm::test
