// Views in the memory of Kokkos's default space, which is a GPU's if there is one, give the bits
// that the host gives: alone and in lists, in either layout, and in blocking and started calls.

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <string>
#include <vector>

#include "programs/verdict.hpp"

namespace {

using OnHost = Kokkos::View<float**, Kokkos::LayoutRight, Kokkos::HostSpace>;
using OnDefault = Kokkos::View<float**, Kokkos::LayoutLeft>;

constexpr int ranks = 3;

template <class View>
View make(std::size_t rows, std::size_t columns, double scale) {
  const View view{"values", rows, columns};
  const auto mirror = Kokkos::create_mirror_view(view);
  for (std::size_t i = 0; i < view.size(); ++i)
    mirror(i / columns, i % columns) = static_cast<float>(scale * std::sin(i));
  Kokkos::deep_copy(view, mirror);
  return view;
}

template <class View>
void append(std::vector<float>& values, const View& view) {
  const auto mirror = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace{}, view);
  for (std::size_t i = 0; i < view.size(); ++i)
    values.push_back(mirror(i / view.extent(1), i % view.extent(1)));
}

/// One rank's buffers. They are made and read on the first thread, as Kokkos expects.
template <class View>
struct Buffers {
  explicit Buffers(double scale)
      : list{make<View>(70, 333, scale), make<View>(3, 5, 0), make<View>(41, 9, scale / 100)},
        part{make<View>(20, 37, scale)},
        whole{make<View>(20 * ranks, 37, scale)},
        exchanged{make<View>(20 * ranks, 37, 0)} {}

  std::vector<View> list;
  View part;
  View whole;
  View exchanged;
};

template <class View>
void communicate(const std::string& stack, const qcomm::ThreadTransport& transport,
                 Buffers<View>& own) {
  const qcomm::AnyCompressor compressor{stack};
  qcomm::Allreduce allreduce{compressor, qcomm::Ring{}, transport};
  allreduce.mean(own.list);
  allreduce.rescale(0.5);
  allreduce.load(allreduce.save());
  allreduce.start_sum(own.list).wait();
  allreduce.mean(own.whole, {.slot = 1});
  if (stack.find("lowrank") != std::string::npos) return;
  qcomm::ReduceScatter{compressor, qcomm::Ring{}, transport}.sum(own.whole, own.part);
  qcomm::AllGather{compressor, qcomm::Ring{}, transport}.gather(std::array{own.part}, own.whole);
  qcomm::AllToAll{compressor, transport}.exchange(own.whole, own.exchanged);
  qcomm::Broadcast{compressor, qcomm::Tree{}, transport}.broadcast(own.list, 1);
}

template <class View>
std::vector<float> results_of(const std::string& stack) {
  std::vector<Buffers<View>> all;
  all.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) all.emplace_back(rank + 1);
  qcomm::testing::run_ranks(ranks, [&](const qcomm::ThreadTransport& transport) {
    communicate(stack, transport, all[static_cast<std::size_t>(transport.rank())]);
  });
  if (!stack.starts_with("ef")) {
    const qcomm::AnyCompressor compressor{stack};
    qcomm::decompress(compressor, qcomm::compress(compressor, all[0].whole), all[1].whole);
  }
  std::vector<float> values;
  for (const Buffers<View>& own : all) {
    for (const View& view : own.list) append(values, view);
    append(values, own.part);
    append(values, own.whole);
    append(values, own.exchanged);
  }
  return values;
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  for (const char* stack :
       {"block(4)", "qsgd(8)", "bounded(relative=0.01)", "frequency", "sparseqsgd",
        "ef+hadamard+signs", "ef+topk(0.1)+block(8)", "ef+lowrank(2)"}) {
    qcomm::test::expect(results_of<OnDefault>(stack) == results_of<OnHost>(stack),
                        std::string{stack} + " gives the host's bits");
  }
}
