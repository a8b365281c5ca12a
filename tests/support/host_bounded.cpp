#include "support/host_allreduce.hpp"

namespace qcomm::test {

template struct OnHost<ErrorBounded>;

}  // namespace qcomm::test
