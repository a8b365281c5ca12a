#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

// What the launcher tells the preloaded library, through the environment.

namespace qcomm::run {

/// The kinds of MPI call that are counted apart. Those before `reduce` can be taken over.
enum Kind : std::uint8_t {
  allreduce,
  reduce_scatter,
  allgather,
  bcast,
  alltoall,
  reduce,
  gather,
  scatter,
  nonblocking,
  point_to_point,
  barrier
};

inline constexpr std::array kind_names{"allreduce",   "reduce_scatter", "allgather", "bcast",
                                       "alltoall",    "reduce",         "gather",    "scatter",
                                       "nonblocking", "point_to_point", "barrier"};
inline constexpr std::size_t kind_count = kind_names.size();
inline constexpr std::size_t replaceable_kinds = reduce;

inline bool adds(std::size_t kind) { return kind == allreduce || kind == reduce_scatter; }

struct Settings {
  std::array<std::string, replaceable_kinds> stacks;  ///< Empty for a kind that is left to MPI.
  std::uint64_t min_bytes = 8192;
  std::string report;  ///< A full path, or empty.

  // NOLINTBEGIN(concurrency-mt-unsafe): nothing else uses the environment at these times.
  void put_in_environment() const {
    const auto put = [](const char* name, const std::string& value) {
      setenv(variable(name).c_str(), value.c_str(), 1);
    };
    for (std::size_t kind = 0; kind < stacks.size(); ++kind) put(kind_names[kind], stacks[kind]);
    put("min_bytes", std::to_string(min_bytes));
    put("report", report);
  }

  static Settings from_environment() {
    const auto get = [](const char* name) {
      const char* const value = std::getenv(variable(name).c_str());
      return std::string{value != nullptr ? value : ""};
    };
    Settings found{.stacks = {},
                   .min_bytes = std::strtoull(get("min_bytes").c_str(), nullptr, 10),
                   .report = get("report")};
    for (std::size_t kind = 0; kind < found.stacks.size(); ++kind)
      found.stacks[kind] = get(kind_names[kind]);
    return found;
  }
  // NOLINTEND(concurrency-mt-unsafe)

  [[nodiscard]] bool has_stack() const { return stacks != decltype(stacks){}; }

 private:
  static std::string variable(const char* name) { return std::string{"QCOMM_RUN_"} + name; }
};

}  // namespace qcomm::run
