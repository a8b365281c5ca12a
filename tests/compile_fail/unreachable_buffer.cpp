// expect: The execution space that was given cannot reach the buffer's memory

#include <qcomm/qcomm.hpp>

#include "device/space.hpp"

void reduce(const qcomm::test::DeviceView<float>& view) {
  qcomm::Allreduce allreduce{qcomm::Uncompressed{}, qcomm::Ring{},
                             qcomm::ThreadTransport::group(1)[0],
                             Kokkos::DefaultHostExecutionSpace{}};
  allreduce.sum(view);
}
