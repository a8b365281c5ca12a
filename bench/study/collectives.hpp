#pragma once

#include <mpi.h>

#include <functional>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <string>
#include <vector>

#include "allreduce/timing.hpp"
#include "allreduce/world.hpp"
#include "study/inputs.hpp"
#include "study/rows.hpp"
#include "support/numbers.hpp"

namespace bench {

/// qcomm works in the space's memory, and MPI in the host's.
template <class Space>
class CollectiveStudy {
 public:
  CollectiveStudy(Rows& rows, std::size_t bytes) : rows_{&rows}, bytes_{bytes} {
    Kokkos::deep_copy(in_, view_of(input_));
  }

  void run() {
    const int all = static_cast<int>(input_.size());
    const int part = all / world_size();
    const auto own = [&](const View& view) { return Kokkos::subview(view, std::pair{0, part}); };
    MPI_Comm world = MPI_COMM_WORLD;
    double mpi = HUGE_VAL;
    for (const Contender& contender : mpi_contenders())
      mpi = std::min(mpi, time([&] { contender.sum(input_, output_); }));
    allreduce("none", qcomm::Uncompressed{}, mpi);
    allreduce("fp16", qcomm::Fp16{}, mpi);
    allreduce("block(8)", eight_bits, mpi);
    allreduce("block(4)", qcomm::BlockQuantizer{.bits = 4}, mpi);

    qcomm::ReduceScatter scatter{eight_bits, qcomm::ScatterReduce{}, transport_, space_};
    compare(
        "reduce_scatter", "block(8)", [&] { scatter.sum(in_, own(out_)); }, time([&] {
          MPI_Reduce_scatter_block(input_.data(), output_.data(), part, MPI_FLOAT, MPI_SUM, world);
        }));
    qcomm::AllGather gather{eight_bits, qcomm::ScatterReduce{}, transport_, space_};
    compare(
        "all_gather", "block(8)", [&] { gather.gather(own(in_), out_); }, time([&] {
          MPI_Allgather(input_.data(), part, MPI_FLOAT, output_.data(), part, MPI_FLOAT, world);
        }));
    qcomm::Broadcast broadcast{eight_bits, qcomm::Ring{}, transport_, space_};
    compare(
        "broadcast", "block(8)", [&] { broadcast.broadcast(out_, 0); },
        time([&] { MPI_Bcast(output_.data(), all, MPI_FLOAT, 0, world); }));
    qcomm::AllToAll all_to_all{eight_bits, transport_, space_};
    compare(
        "all_to_all", "block(8)", [&] { all_to_all.exchange(in_, out_); }, time([&] {
          MPI_Alltoall(input_.data(), part, MPI_FLOAT, output_.data(), part, MPI_FLOAT, world);
        }));
  }

 private:
  using View = Kokkos::View<float*, Space>;
  static constexpr qcomm::BlockQuantizer eight_bits{.bits = 8};

  template <class C>
  void allreduce(const std::string& name, const C& compressor, double mpi) {
    qcomm::Allreduce allreduce{compressor, qcomm::ScatterReduce{}, transport_, space_};
    compare("allreduce", name, [&] { allreduce.mean(out_); }, mpi);
  }

  void compare(const char* operation, const std::string& name, const std::function<void()>& call,
               double mpi) {
    Kokkos::deep_copy(out_, in_);
    call();
    Kokkos::deep_copy(view_of(output_), out_);
    rows_->add(operation, name, bytes_, "checksum", checksum_of(output_));
    const double seconds = time(call);
    rows_->add(operation, name, bytes_, "seconds", seconds);
    rows_->add(operation, name, bytes_, "speedup", mpi / seconds);
  }

  [[nodiscard]] double time(const std::function<void()>& call) const {
    const std::size_t calls = Batch::of_bytes(bytes_).calls;
    std::vector<double> samples;
    do {
      if (rows_->link != "shm") empty_token_bucket();
      MPI_Barrier(MPI_COMM_WORLD);
      samples.push_back(over_ranks(MPI_MAX, seconds_of([&] {
                                     for (std::size_t i = 0; i < calls; ++i) call();
                                   })));
    } while (samples.size() < samples_within(0.05, samples.front()));
    return median(samples) / static_cast<double>(calls);
  }

  Rows* rows_;
  std::size_t bytes_;
  Space space_;
  qcomm::MpiTransport transport_{MPI_COMM_WORLD};
  std::vector<float> input_ = portable_input(world_rank(), bytes_ / sizeof(float));
  std::vector<float> output_ = input_;
  View in_ = View("bench::in", input_.size());
  View out_ = View("bench::out", input_.size());
};

}  // namespace bench
