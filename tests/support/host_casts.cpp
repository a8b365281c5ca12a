#include "support/host_allreduce.hpp"

namespace qcomm::test {

template AnyAllreduce make_host_allreduce(const Uncompressed&, const AnyReducer&,
                                          const AnyTransport&);
template AnyAllreduce make_host_allreduce(const Fp16&, const AnyReducer&, const AnyTransport&);
template AnyAllreduce make_host_allreduce(const Bf16&, const AnyReducer&, const AnyTransport&);
template AnyAllreduce make_host_allreduce(const Truncated&, const AnyReducer&, const AnyTransport&);
template AnyAllreduce make_host_allreduce(const Sparse&, const AnyReducer&, const AnyTransport&);

}  // namespace qcomm::test
