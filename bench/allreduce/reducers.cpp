// The reducers on many simulated ranks. Only the network takes virtual time.

#include <algorithm>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/simulation.hpp>
#include <stdexcept>

#include "allreduce/parts.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

/// The processor's time to send one message, which the simulation itself leaves out.
constexpr double message_seconds = 2e-6;

class CostlyTransport : public qcomm::testing::SimulatedTransport {
 public:
  explicit CostlyTransport(const SimulatedTransport& plain) : SimulatedTransport{plain} {}

  void post(std::span<const qcomm::Send> sends, std::span<const qcomm::Receive> receives) {
    if (!sends.empty()) sleep(message_seconds * static_cast<double>(sends.size()));
    SimulatedTransport::post(sends, receives);
  }
};

/// The mean real time to construct the collective, and for each size a sum's virtual time.
template <class Reducer>
std::vector<std::optional<double>> simulate(const Reducer& reducer, int ranks,
                                            const std::vector<std::size_t>& sizes) {
  std::vector<double> times(1 + sizes.size());
  const qcomm::testing::Faults network{.delay = 25e-6, .bytes_per_second = 1.25e9};
  qcomm::testing::simulate(
      ranks, network, [&](const qcomm::testing::SimulatedTransport& transport) {
        std::optional<qcomm::Allreduce<qcomm::BlockQuantizer, Reducer, CostlyTransport>> allreduce;
        times[0] +=
            seconds_of([&] {
              allreduce.emplace(qcomm::BlockQuantizer{}, reducer, CostlyTransport{transport});
            }) /
            ranks;
        if (!allreduce) return;
        std::vector<float> values;
        allreduce->sum(values);
        for (std::size_t s = 0; s < sizes.size(); ++s) {
          values.assign(sizes[s] / sizeof(float), 1);
          const auto start = static_cast<double>(10 * (s + 1));
          transport.sleep(start - transport.now());
          allreduce->mean(values);
          times[1 + s] = std::max(times[1 + s], transport.now() - start);
          if (std::abs(values.at(0) - 1) > 0.5F) throw std::runtime_error{"the mean is wrong"};
        }
      });
  return {times.begin(), times.end()};
}

}  // namespace

void run_reducers(const Settings& settings) {
  std::vector<Column> columns{{"construction_seconds", "construction", Unit::seconds}};
  for (const std::size_t bytes : settings.sizes)
    columns.push_back({size_name(bytes) + "_seconds", size_name(bytes), Unit::seconds});
  for (const int side : {4, 8, 16, 32}) {
    const int ranks = side * side;
    Report report(std::to_string(ranks) + " simulated ranks at 8 bits, 10 Gbit/s and 25 us one way",
                  "reducers/" + std::to_string(ranks), columns, settings.figures_file);
    report.add("scatter", simulate(qcomm::ScatterReduce{}, ranks, settings.sizes));
    report.add("ring", simulate(qcomm::Ring{}, ranks, settings.sizes));
    report.add("tree", simulate(qcomm::Tree{}, ranks, settings.sizes));
    report.add("hierarchical",
               simulate(qcomm::Hierarchical<>{.group_size = side}, ranks, settings.sizes));
  }
}

}  // namespace bench
