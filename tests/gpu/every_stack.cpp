// Instantiates, for a GPU compiler to judge, each compressor with each reducer and with each
// transport, for both element types; and in the other collectives and in streams.

#include <mpi.h>

#include <Kokkos_Core.hpp>
#include <qcomm/cub_sort.hpp>
#include <qcomm/planner.hpp>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <qcomm/transports/nccl_over_mpi.hpp>
#include <qcomm/transports/udp.hpp>
#include <vector>

#include <gpu_snippets.inc>

namespace qcomm::test {

using Space = Kokkos::DefaultExecutionSpace;
static_assert(!Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible,
              "This file is for a Kokkos whose default execution space is a GPU.");

// The short form of a lane compiles each kernel for one type.
#ifdef QCOMM_TEST_FLOATS_ONLY
using Wide = float;
#else
using Wide = double;
#endif

struct Program {
  Space instance;
  Kokkos::View<float*, Space> floats;
  Kokkos::View<Wide**, Space> doubles;
  ThreadTransport threads;
  MpiTransport mpi;
  NcclTransport nccl;
};

template <class C, class R, class T>
void use_stack(const Program& program, const T& transport) {
  Allreduce allreduce{C{}, R{}, transport, program.instance};
  allreduce.sum(program.floats);
  allreduce.mean(program.doubles);
  allreduce.close();
}

template <class C>
void use_other_collectives(const Program& program) {
  ReduceScatter scatter{C{}, Ring{}, program.nccl, program.instance};
  scatter.sum(program.floats, program.floats);
  AllGather gather{C{}, Tree{}, program.mpi, program.instance};
  gather.gather(program.floats, program.floats);
  Broadcast broadcast{C{}, Tree{}, program.threads, program.instance};
  broadcast.broadcast(program.doubles, 0);
  AllToAll all_to_all{C{}, program.nccl, program.instance};
  all_to_all.exchange(program.floats, program.floats);
  PointToPoint link{C{}, program.nccl, program.instance};
  link.send(Kokkos::subview(program.doubles, 0, Kokkos::ALL), 0);
  link.receive(Kokkos::View<Kokkos::complex<Wide>*, Space>{}, 0);
}

template <class C>
void use_streams(const Program& program) {
  decompress(C{}, compress(C{}, program.floats), program.floats);
  decompress(C{}, compress(C{}, program.doubles, program.instance), program.doubles,
             program.instance);
}

template <class C>
void use_compressor(const Program& program) {
  use_stack<C, ScatterReduce>(program, program.nccl);
  use_stack<C, Ring>(program, program.mpi);
  use_stack<C, Tree>(program, program.threads);
}

template void use_compressor<Uncompressed>(const Program&);
template void use_compressor<Lossless>(const Program&);
template void use_compressor<Fp32>(const Program&);
template void use_streams<AdaptiveQuantizer>(const Program&);
template void use_streams<NOfM>(const Program&);
template void use_compressor<Fp16>(const Program&);
template void use_compressor<Bf16>(const Program&);
template void use_compressor<BlockQuantizer>(const Program&);
template void use_compressor<GlobalQsgd>(const Program&);
template void use_compressor<ErrorBounded>(const Program&);
template void use_compressor<FrequencyAware>(const Program&);

template void use_other_collectives<BlockQuantizer>(const Program&);
template void use_other_collectives<ErrorBounded>(const Program&);
template void use_streams<BlockQuantizer>(const Program&);
template void use_streams<ErrorBounded>(const Program&);

struct Levels {
  static constexpr int bits = 4;
  static constexpr const char* name = "levels";
  KOKKOS_FUNCTION int encode(float x, float draw) const {
    return static_cast<int>(7 * x + 7 + draw);
  }
  KOKKOS_FUNCTION float decode(int code) const { return static_cast<float>(code - 7) / 7; }
};

struct Pairs {
  static constexpr int block = 2;
  static constexpr const char* name = "pairs";
  using Code = float;
  KOKKOS_FUNCTION Code encode(const float* x) const { return (x[0] + x[1]) / 2; }
  KOKKOS_FUNCTION void decode(Code code, float* x) const { x[0] = x[1] = code; }
};

void use_stages(const Program& program,
                const Kokkos::View<Kokkos::Experimental::half_t*, Space>& halves) {
  AnyAllreduce any{"none", program.nccl, program.instance};
  any.start_sum(std::vector{halves}).wait();
  Allreduce{ErrorFeedback{Hadamard{TopK{}}}, Ring{}, program.nccl}.mean(program.doubles);
  Allreduce{ErrorFeedback{LowRank{}}, Ring{}, program.nccl}.mean(program.doubles);
  Allreduce custom{Custom<Levels>{}, Hierarchical{.within = Custom<Pairs>{}}, program.mpi,
                   program.instance};
  custom.sum(program.floats);
  use_streams<Hadamard<TopK>>(program);
}

void use_polling(const Program& program, const UdpTransport& udp) {
  Allreduce deadline{ErrorFeedback{Hadamard{BlockQuantizer{}}}, Deadline{}, udp, program.instance};
  deadline.mean(program.floats);
  deadline.repair(program.floats);
  Allreduce semi_async{ErrorFeedback{BlockQuantizer{}}, SemiAsync{}, program.mpi, program.instance};
  semi_async.mean_of(program.floats, 8, [](std::size_t /*batch*/) {});
  Allreduce gossip{BlockQuantizer{}, Gossip{}, program.mpi, program.instance};
  gossip.mean(program.floats);
  gossip.flush(program.floats);
}

void use_parts(const Program& program, const Kokkos::View<std::int16_t*, Space>& integers) {
  const auto stream = compress_regions(ErrorBounded{}, integers, {});
  decompress_box(ErrorBounded{}, stream, {}, {}, integers, program.instance);
}

void use_store(const Program& program) {
  ActivationStore store{BlockQuantizer{}, program.instance};
  StoredTensor stored = store.put(program.floats);
  store.take(stored, program.floats);
}

Choice use_planner(const Program& program) {
  return Planner{program.nccl, program.instance}.choose(program.floats, Fastest{.error = 0.1});
}

void use_embeddings(const Program& program, const Kokkos::View<int*, Space>& ids) {
  EmbeddingExchange exchange{{}, {}, {}, program.nccl, program.instance};
  exchange.forward(std::vector<Lookup<float, Space>>{{.weights = program.floats, .ids = ids}});
  static_cast<void>(exchange.backward(std::vector{program.floats}));
}

void use_without_instance(const Program& program, std::vector<float>& on_host) {
  Allreduce allreduce{Bf16{}, Ring{}, program.mpi};
  allreduce.sum(program.floats);
  allreduce.sum(on_host);
}

std::vector<NcclTransport> use_each_way_to_nccl(ncclComm_t comm, const ncclUniqueId& id) {
  return {NcclTransport{comm}, NcclTransport{id, 0, 1}, nccl_over_mpi(MPI_COMM_WORLD)};
}

}  // namespace qcomm::test
