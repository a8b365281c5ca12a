#include <gloo/allreduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/device.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <stdexcept>

#include "allreduce/contender.hpp"
#include "allreduce/world.hpp"

namespace bench {
namespace {

/// Exchanges Gloo's addresses over MPI. Every rank sets the same number of keys before it reads
/// any, so `set` can be collective and nobody has to wait.
class MpiStore : public gloo::rendezvous::Store {
 public:
  void set(const std::string& key, const std::vector<char>& data) override {
    for (int root = 0; root < world_size(); ++root) {
      const std::string root_key = broadcast(key, root);
      entries_[root_key] = broadcast(data, root);
    }
  }

  std::vector<char> get(const std::string& key) override { return entries_.at(key); }

  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  template <class Letters>
  static Letters broadcast(Letters letters, int root) {
    auto size = static_cast<int>(letters.size());
    MPI_Bcast(&size, 1, MPI_INT, root, MPI_COMM_WORLD);
    letters.resize(static_cast<std::size_t>(size));
    MPI_Bcast(letters.data(), size, MPI_CHAR, root, MPI_COMM_WORLD);
    return letters;
  }

  std::map<std::string, std::vector<char>> entries_;
};

// Gloo's own sum is a loop that g++ leaves scalar at -O2, which would handicap it. Runs of a
// constant length vectorize.
void add_floats(void* sum_address, const void* left_address, const void* right_address,
                std::size_t count) {
  auto* sum = static_cast<float*>(sum_address);
  const auto* left = static_cast<const float*>(left_address);
  const auto* right = static_cast<const float*>(right_address);
  std::array<float, 16> run{};
  std::size_t i = 0;
  for (; i + run.size() <= count; i += run.size()) {
    for (std::size_t j = 0; j < run.size(); ++j) run[j] = left[i + j] + right[i + j];
    std::copy(run.begin(), run.end(), sum + i);
  }
  for (; i < count; ++i) sum[i] = left[i] + right[i];
}

// A device starts a thread for its sockets, which would inherit mpirun's binding and then compete
// with its rank for one core.
auto create_unbound_device(const gloo::transport::tcp::attr& address) {
  cpu_set_t bound{};
  cpu_set_t anywhere{};
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &anywhere);
  const bool known = sched_getaffinity(0, sizeof bound, &bound) == 0;
  if (known) sched_setaffinity(0, sizeof anywhere, &anywhere);
  auto device = gloo::transport::tcp::CreateDevice(address);
  if (known) sched_setaffinity(0, sizeof bound, &bound);
  return device;
}

}  // namespace

Contender gloo_contender(const std::string& interface) {
  // With no interface, Gloo would listen on whatever address the host's name resolves to.
  if (interface.empty()) throw std::invalid_argument("Gloo needs the name of a network interface");
  gloo::transport::tcp::attr address;
  address.iface = interface;
  address.ai_family = AF_INET;
  auto device = create_unbound_device(address);
  auto context = std::make_shared<gloo::rendezvous::Context>(world_rank(), world_size());
  MpiStore store;
  context->connectFullMesh(store, device);
  return {.name = "gloo", .sum = [context](std::span<const float>, std::span<float> values) {
            gloo::AllreduceOptions options(context);
            options.setOutput(values.data(), values.size());
            options.setReduceFunction(add_floats);
            gloo::allreduce(options);
          }};
}

}  // namespace bench
