#include "support/block_codec.hpp"
#include "support/host_allreduce.hpp"

namespace qcomm::test {

template <class T>
std::vector<std::byte> encode_blocks(const BlockQuantizer& quantizer, const Call& call,
                                     const std::vector<T>& values) {
  const auto codec = quantizer.codec<T>(call);
  std::vector<std::byte> bytes(codec.max_bytes(values.size()));
  bytes.resize(
      codec.encode(Kokkos::DefaultHostExecutionSpace{}, {.sender = call.rank}, values, bytes));
  return bytes;
}

template <class T>
std::vector<T> round_trip(const BlockQuantizer& quantizer, const Call& call,
                          const std::vector<T>& values) {
  Call receiver = call;
  ++receiver.rank;
  std::vector<T> decoded(values.size());
  quantizer.codec<T>(receiver).decode(Kokkos::DefaultHostExecutionSpace{}, {.sender = call.rank},
                                      encode_blocks(quantizer, call, values), decoded);
  return decoded;
}

template std::vector<std::byte> encode_blocks(const BlockQuantizer&, const Call&,
                                              const std::vector<float>&);
template std::vector<float> round_trip(const BlockQuantizer&, const Call&,
                                       const std::vector<float>&);
template std::vector<double> round_trip(const BlockQuantizer&, const Call&,
                                        const std::vector<double>&);

template struct OnHost<BlockQuantizer>;
template struct OnHost<GlobalQsgd>;

}  // namespace qcomm::test
