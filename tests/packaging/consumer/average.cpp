#include "average.hpp"

#include <utility>

void average(qcomm::ThreadTransport transport, std::vector<float>& values) {
  qcomm::Allreduce allreduce{qcomm::BlockQuantizer{.bits = 8}, qcomm::ScatterReduce{},
                             std::move(transport)};
  allreduce.mean(values);
}
