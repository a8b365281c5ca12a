#include "support/host_allreduce.hpp"

namespace qcomm::test {

template AnyAllreduce make_host_allreduce(const BlockQuantizer&, const AnyReducer&,
                                          const AnyTransport&);
template AnyAllreduce make_host_allreduce(const GlobalQsgd&, const AnyReducer&,
                                          const AnyTransport&);

}  // namespace qcomm::test
