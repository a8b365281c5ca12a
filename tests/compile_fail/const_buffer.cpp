// expect: qcomm writes to a vector, span or Kokkos::View of float or double that is not const
#include <qcomm/qcomm.hpp>
#include <vector>

void sum(const qcomm::ThreadTransport& transport, const std::vector<float>& values) {
  qcomm::Allreduce allreduce{qcomm::Uncompressed{}, qcomm::Ring{}, transport};
  allreduce.sum(values);
}
