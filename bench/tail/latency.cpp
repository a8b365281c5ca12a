#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>
#include <qcomm/reducers/deadline.hpp>

#include "support/numbers.hpp"
#include "support/report.hpp"
#include "tail/competitor.hpp"
#include "tail/exchanges.hpp"

namespace bench {
namespace {

struct Rounds {
  std::vector<double> times;
  double lost = 0;  ///< A mean.
  double skipped = 0;

  [[nodiscard]] double p50() const { return median(times); }
  [[nodiscard]] double p99() const { return percentile(times, 99); }
};

/// Back to back, on rank 0's clock. Its word to stop travels in the data, because a barrier over
/// TCP would have a tail of its own.
Rounds time_rounds(const Exchange& exchange, std::size_t bytes, int warm_up, double seconds) {
  constexpr std::size_t most = 500;
  const std::vector<float> input = gaussian(world_rank(), bytes / sizeof(float));
  std::vector<float> values = input;
  for (int call = 0; call < warm_up; ++call) exchange.sum(values = input);
  Rounds rounds;
  for (double total = 0; rounds.times.size() < most;) {
    values = input;
    values[0] = world_rank() == 0 && total > seconds ? 1e6F : 0;
    qcomm::Outcome outcome;
    total += rounds.times.emplace_back(seconds_of([&] { outcome = exchange.sum(values); }));
    rounds.lost += outcome.lost;
    rounds.skipped += outcome.skip ? 1 : 0;
    if (values[0] > 1e5F) break;
  }
  rounds.lost /= static_cast<double>(rounds.times.size());
  exchange.close();
  return rounds;
}

}  // namespace

void run_latency(const TailSettings& settings) {
  Report report{"Calls on 1 MiB, " + settings.name,
                settings.name,
                {{"rounds", "rounds", Unit::count},
                 {"least", "least", Unit::seconds},
                 {"p50", "median", Unit::seconds},
                 {"p99", "p99", Unit::seconds},
                 {"lost", "lost", Unit::fine_share},
                 {"skipped", "skipped", Unit::count}},
                settings.figures_file};
  std::optional<Competitor> competitor;
  if (settings.competes) competitor.emplace();
  const auto measure = [&](const Exchange& exchange, int warm_up) {
    const Rounds rounds = time_rounds(exchange, std::size_t{1} << 20, warm_up, settings.seconds);
    report.add(exchange.name,
               {static_cast<double>(rounds.times.size()), std::ranges::min(rounds.times),
                rounds.p50(), rounds.p99(), rounds.lost, rounds.skipped});
    add_series(settings.figures_file, settings.name + "/" + exchange.name + "/times", rounds.times);
    return rounds;
  };
  double tcp_p50 = HUGE_VAL;
  double tcp_p99 = HUGE_VAL;
  for (const Exchange& exchange : mpi_exchanges()) {
    const Rounds rounds = measure(exchange, 2);
    tcp_p50 = std::min(tcp_p50, rounds.p50());
    tcp_p99 = std::min(tcp_p99, rounds.p99());
  }
  const Rounds plain = measure(deadline_exchange(false), qcomm::Deadline{}.warm_up);
  const Rounds compressed = measure(deadline_exchange(true), qcomm::Deadline{}.warm_up);

  const std::string own = settings.name == "loss-1" ? "" : settings.name + "/";
  show_figure(settings.figures_file, own + "p99_over_p50", plain.p99() / plain.p50());
  show_figure(settings.figures_file, own + "p99_gain_over_tcp", tcp_p99 / plain.p99());
  show_figure(settings.figures_file, own + "p50_gain_over_tcp", tcp_p50 / plain.p50());
  show_figure(settings.figures_file, own + "gain_from_8_bits", plain.p50() / compressed.p50());
  if (settings.name != "loss-0") return;
  show_figure(settings.figures_file, "lossless_slowdown", plain.p50() / tcp_p50);
  show_figure(settings.figures_file, "lossless_dropped", plain.lost);
}

}  // namespace bench
