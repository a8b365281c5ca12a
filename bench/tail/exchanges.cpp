#include "tail/exchanges.hpp"

#include <qcomm/qcomm.hpp>

#include "allreduce/contender.hpp"
#include "allreduce/world.hpp"
#include "tail/parts.hpp"

namespace bench {
namespace {

template <class C>
Exchange over_udp(const std::string& name, const C& compressor) {
  const auto allreduce =
      std::make_shared<qcomm::Allreduce<C, qcomm::Deadline, qcomm::UdpTransport>>(
          compressor, qcomm::Deadline{}, qcomm::UdpTransport{MPI_COMM_WORLD, wire});
  return {name, [allreduce](std::span<float> values) { return allreduce->sum(values); },
          [allreduce] { allreduce->close(); }};
}

}  // namespace

std::vector<Exchange> mpi_exchanges() {
  std::vector<Exchange> exchanges;
  for (const Contender& contender : mpi_contenders()) {
    if (!contender.name.ends_with("-in-place")) continue;
    exchanges.push_back({contender.name, [contender](std::span<float> values) {
                           contender.sum(values, values);
                           return qcomm::Outcome{.contributors = world_size()};
                         }});
  }
  return exchanges;
}

Exchange deadline_exchange(bool compresses) {
  return compresses ? over_udp("deadline-8-bits", qcomm::BlockQuantizer{})
                    : over_udp("deadline", qcomm::Uncompressed{});
}

}  // namespace bench
