// The closing table, and the same figures as JSON.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

#include "session.hpp"

namespace qcomm::run {
namespace {

using Json = nlohmann::ordered_json;

/// A predicted gain below this is within the error of the prediction.
constexpr double least_gain = 1.05;

std::uint64_t whole(double count) { return static_cast<std::uint64_t>(count); }

/// The seconds that a rank would save. It takes the calls' time to be in proportion to their bytes.
double saving(const Tally& tally, std::size_t trial, int ranks) {
  if (tally.sums.sampled_bytes == 0) return 0;
  const double share = tally.sums.trial_bytes[trial] / tally.sums.sampled_bytes;
  return tally.candidate_seconds * (1 - share) - tally.sums.trial_seconds[trial] / ranks;
}

Json figures_of(std::size_t kind, const Tally& tally, const Settings& settings, int ranks,
                double seconds) {
  const Tally::Sums& sums = tally.sums;
  Json row{{"calls", whole(sums.calls)},
           {"bytes", whole(sums.bytes)},
           {"seconds", sums.seconds / ranks},
           {"candidate_bytes", whole(sums.candidate_bytes)},
           {"sizes", Json::array()}};
  for (std::size_t k = 0; k < sums.calls_below.size(); ++k) {
    if (sums.calls_below[k] != 0)
      row["sizes"].push_back(
          {{"below_bytes", std::uint64_t{1} << k}, {"calls", whole(sums.calls_below[k])}});
  }
  if (kind < replaceable_kinds && !settings.stacks[kind].empty()) {
    row["compressed"] = {{"stack", settings.stacks[kind]},
                         {"calls", whole(sums.taken_calls)},
                         {"bytes", whole(sums.taken_bytes)},
                         {"raw_bytes", whole(sums.raw_bytes)},
                         {"wire_bytes", whole(sums.wire_bytes)},
                         {"bound", tally.largest.bound < 0 ? Json{} : Json(tally.largest.bound)}};
  }
  for (std::size_t s = 0; s < trial_stacks.size() && sums.sampled_bytes != 0; ++s) {
    row["trials"].push_back({{"stack", trial_stacks[s]},
                             {"ratio", sums.sampled_bytes / sums.trial_bytes[s]},
                             {"error", tally.largest.trial_error[s]},
                             {"predicted_gain", seconds / (seconds - saving(tally, s, ranks))}});
  }
  return row;
}

Json figures_of(const Settings& settings, const Tallies& tallies, int ranks, double seconds) {
  Json all{{"version", 1},
           {"ranks", ranks},
           {"seconds", seconds},
           {"min_bytes", settings.min_bytes},
           {"kinds", Json::object()}};
  for (std::size_t kind = 0; kind < kind_count; ++kind) {
    if (tallies[kind].sums.calls != 0)
      all["kinds"][kind_names[kind]] = figures_of(kind, tallies[kind], settings, ranks, seconds);
  }
  for (std::size_t s = 0; s < trial_stacks.size() && !settings.has_stack(); ++s) {
    double saved = 0;
    for (std::size_t kind = 0; kind < replaceable_kinds; ++kind)
      saved += saving(tallies[kind], s, ranks);
    all["predicted_gains"][trial_stacks[s]] = seconds / (seconds - saved);
  }
  return all;
}

double number(const Json& row, const char* key) { return row.at(key).get<double>(); }

void print_calls(const Json& all) {
  std::fprintf(stderr,
               "qcomm-run: %d ranks, %.3g s. Calls and bytes are those of all ranks, and seconds "
               "their mean.\n",
               all["ranks"].get<int>(), number(all, "seconds"));
  std::fprintf(stderr, "  %-15s %10s %10s %12s %9s %13s\n", "kind", "calls", "MB", "bytes a call",
               "seconds", "large floats");
  for (const auto& [kind, row] : all["kinds"].items()) {
    const double bytes = number(row, "bytes");
    std::fprintf(stderr, "  %-15s %10.0f %10.1f %12.0f %9.3f %12.0f%%\n", kind.c_str(),
                 number(row, "calls"), bytes / 1e6, bytes / std::max(number(row, "calls"), 1.0),
                 number(row, "seconds"),
                 100 * number(row, "candidate_bytes") / std::max(bytes, 1.0));
  }
}

void print_compressed(const Json& all) {
  std::fprintf(stderr, "  %-15s %10s %10s %12s %9s  %s\n", "compressed", "calls", "MB", "ratio",
               "bound", "stack");
  for (const auto& [kind, row] : all["kinds"].items()) {
    if (!row.contains("compressed") || row["compressed"]["calls"] == 0) continue;
    const Json& done = row["compressed"];
    std::fprintf(stderr, "  %-15s %10.0f %10.1f %12.2f ", kind.c_str(), number(done, "calls"),
                 number(done, "bytes") / 1e6,
                 number(done, "raw_bytes") / std::max(number(done, "wire_bytes"), 1.0));
    if (done["bound"].is_null()) {
      std::fprintf(stderr, "%9s", "-");
    } else {
      std::fprintf(stderr, "%9.2g", number(done, "bound"));
    }
    std::fprintf(stderr, "  %s\n", done["stack"].get<std::string>().c_str());
  }
  std::fputs(
      "  The bound is the largest absolute error that any call allowed. With -, the stack has no "
      "such bound:\n"
      "  lossless and none move every bit, and docs/guarantees.md gives the errors of the "
      "others.\n",
      stderr);
}

/// Kinds with little of the traffic are only in the JSON.
void print_advice(const Json& all) {
  double total = 0;
  for (const Json& row : all["kinds"]) total += number(row, "candidate_bytes");
  if (total != 0)
    std::fprintf(stderr, "  %-15s %-23s %10s %12s %10s\n", "on samples of", "stack", "ratio",
                 "error/range", "run's gain");
  for (const auto& [kind, row] : all["kinds"].items()) {
    if (!row.contains("trials") || number(row, "candidate_bytes") < total / 10) continue;
    for (const Json& trial : row["trials"]) {
      std::fprintf(stderr, "  %-15s %-23s %10.2f %12.1e %10.2f\n", kind.c_str(),
                   trial["stack"].get<std::string>().c_str(), number(trial, "ratio"),
                   number(trial, "error"), number(trial, "predicted_gain"));
    }
  }
  for (const auto& [stack, gain] : all["predicted_gains"].items()) {
    if (gain.get<double>() < least_gain) continue;
    std::fprintf(
        stderr,
        "  The most exact stack that should pay is --stack '%s': about %.2f times as fast.\n",
        stack.c_str(), gain.get<double>());
    return;
  }
  std::fputs(
      "  --stack would not pay on this run: the calls that it takes over have too little to "
      "gain.\n",
      stderr);
}

}  // namespace

void report(const Settings& settings, const Tallies& tallies, int ranks, double seconds) {
  const Json all = figures_of(settings, tallies, ranks, seconds);
  print_calls(all);
  settings.has_stack() ? print_compressed(all) : print_advice(all);
  if (settings.report.empty()) return;
  std::ofstream file{settings.report};
  file << all.dump(2, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
  if (!file) std::fprintf(stderr, "qcomm-run: cannot write %s\n", settings.report.c_str());
}

}  // namespace qcomm::run
