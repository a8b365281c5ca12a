// expect: This compressor runs on the host only

#include <qcomm/qcomm.hpp>

#include "device/space.hpp"
#include "support/user_compressors.hpp"

void reduce(const qcomm::test::DeviceView<float>& view) {
  qcomm::Allreduce{qcomm::test::Truncated{}, qcomm::Ring{}, qcomm::ThreadTransport::group(1)[0]}
      .sum(view);
}
