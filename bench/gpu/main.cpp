// `scripts/bench gpu`: what `scripts/bench codecs` leaves out, on Kokkos's default space.

#include <Kokkos_Core.hpp>
#include <exception>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

#include "gpu/parts.hpp"
#include "support/arguments.hpp"

namespace bench {
namespace {

void run(const Arguments& arguments) {
  const GpuSettings settings{.bytes = parse_bytes(arguments.get("--size", "1GiB")),
                             .seconds = parse_positive(arguments.get("--seconds", "0.1")),
                             .only = arguments.get("--only", ""),
                             .figures = arguments.get("--figures", "")};
  if (settings.bytes % (std::size_t{2} << 20) != 0) {
    throw std::invalid_argument(
        "--size must be a multiple of 2MiB, so that a field has whole planes");
  }
  const std::map<std::string, void (*)(const GpuSettings&)> parts{
      {"codecs", measure_codecs}, {"passes", measure_passes}, {"calls", measure_calls}};
  const auto chosen = arguments.list("--parts", "codecs,passes,calls");
  for (const std::string& name : chosen) {
    if (!parts.contains(name)) {
      throw std::invalid_argument("--parts has '" + name + "'; it takes codecs, passes and calls");
    }
  }
  for (const std::string& name : chosen) parts.at(name)(settings);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    bench::run({argc, argv, {"--parts", "--only", "--size", "--seconds", "--figures"}});
  } catch (const std::exception& error) {
    std::cerr << "gpu: " << error.what() << '\n';
    return 1;
  }
}
