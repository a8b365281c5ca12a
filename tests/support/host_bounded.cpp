#include "support/host_allreduce.hpp"

namespace qcomm::test {

template struct OnHost<ErrorBounded>;
template struct OnHost<Lossless>;
template struct OnHost<FrequencyAware>;

}  // namespace qcomm::test
