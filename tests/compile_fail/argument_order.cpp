// expect: A collective's first argument must be a compressor
#include <qcomm/qcomm.hpp>

void construct(const qcomm::ThreadTransport& transport) {
  const qcomm::Allreduce allreduce{qcomm::Ring{}, qcomm::Uncompressed{}, transport};
}
