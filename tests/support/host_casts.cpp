#include "support/host_allreduce.hpp"

namespace qcomm::test {

template struct OnHost<Uncompressed>;
template struct OnHost<Fp16>;
template struct OnHost<Bf16>;
template struct OnHost<Fp32>;
template struct OnHost<Truncated>;
template struct OnHost<Sparse>;

}  // namespace qcomm::test
