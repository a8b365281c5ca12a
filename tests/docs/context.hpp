#pragma once

// What the manual's snippets take for granted. They are compiled and never linked.

#include <mpi.h>

#include <cstdio>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <span>
#include <string>
#include <vector>

namespace manual {

using Floats = std::vector<float>;

struct Layer {
  Floats gradient;
  int index;
  void find_gradient();
};

struct Config {
  std::string stack;
};

extern MPI_Comm comm;
extern Kokkos::DefaultExecutionSpace instance;
extern qcomm::Allreduce<qcomm::BlockQuantizer, qcomm::Ring, qcomm::MpiTransport> allreduce;
extern Floats x, values, sample, gradient, model, weights, biases;
extern Floats users, items, user_rows, pooled_items;
extern std::vector<Floats> gradients;
extern std::vector<int> user_ids, item_ids, bags;
extern std::vector<int> send_counts, send_displacements, receive_counts, receive_displacements;
extern int left, right;
extern std::size_t rows, columns;
extern Layer layer;
extern std::vector<Layer> backward_pass;
extern Config config;
extern qcomm::ErrorBounded compressor;
extern std::vector<std::byte> bytes;

double change_of_analysis(std::span<const float> restored);
void compute(Floats& to, std::size_t micro_batch = 0);
void apply(const Floats& update);
void apply(Floats& table, std::span<const std::int64_t> ids, std::span<const float> update);
void descend(Floats& parameters);
std::vector<std::vector<std::byte>> read_checkpoints();

template <class Space, class T>
void clip(const Space& space, std::span<T> part, T* errors, T limit);

}  // namespace manual
