// expect: Hadamard cannot wrap ErrorFeedback or LowRank
// expect: Quantized takes a sparsifier first
// expect: Quantized hands its values to a compressor of fixed rate
// expect: has rounds of its own, and works only in Allreduce
// expect: A stream has no next call and no other rank
// expect: Within groups, use a compressor with a codec
// expect: Only Allreduce takes a compressor for use within groups
// expect: Custom needs a rule with
// expect: needs a buffer that lasts until wait
// expect: A list must give the same tensors each time
// expect: need a transport that can be polled
// expect: work only in Allreduce
// expect: Under Deadline no rank may wait for a global norm
// expect: Deadline needs a compressor of fixed rate
#include <qcomm/qcomm.hpp>
#include <ranges>
#include <vector>

struct ThreeBits {
  static constexpr int bits = 3;
  static constexpr const char* name = "three";
};

struct Unpolled : qcomm::ThreadTransport {
  void open_port() = delete;
};

void poll(const Unpolled& unpolled, const qcomm::ThreadTransport& transport,
          std::vector<float>& values) {
  using namespace qcomm;
  const Allreduce no_port{Signs{}, Deadline{}, unpolled};
  const Broadcast broadcast{Signs{}, Deadline{}, transport};
  Allreduce{GlobalQsgd{}, Deadline{}, transport}.sum(values);
  Allreduce{FrequencyAware{}, Deadline{}, transport}.sum(values);
}

void construct(const qcomm::ThreadTransport& transport, std::vector<float>& values) {
  using namespace qcomm;
  const Hadamard rotated_residual{ErrorFeedback{Signs{}}};
  const Quantized<Signs, Fp16> no_sparsifier{};
  const Quantized<TopK, GlobalQsgd> no_quantizer{};
  const AllToAll all_to_all{LowRank{}, transport};
  static_cast<void>(compress(ErrorFeedback{Signs{}}, values));
  const Allreduce staged_within{Signs{}, Hierarchical{.within = TopK{}}, transport};
  const AllGather gather{Signs{}, Hierarchical{.within = Fp16{}}, transport};
  const Custom<ThreeBits> custom{};
  Allreduce{Signs{}, Ring{}, transport}.start_sum(std::vector<float>(3)).wait();
  auto copies = std::views::iota(0, 2) | std::views::transform([&](int) { return values; });
  Allreduce{Signs{}, Ring{}, transport}.sum(copies);
}
