// `scripts/bench device`: what can be counted of a GPU's work without one.

#include <Kokkos_Core.hpp>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>

#include "device/parts.hpp"
#include "support/arguments.hpp"

int main(int argc, char** argv) {
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    const bench::Arguments arguments{argc, argv, {"--part", "--figures"}};
    const std::string part = arguments.get("--part", "calls");
    if (part == "calls") {
      bench::count_calls(arguments.get("--figures", ""));
    } else if (part == "launches") {
      bench::print_launches();
    } else {
      throw std::invalid_argument("--part is '" + part + "'; it takes calls or launches");
    }
  } catch (const std::exception& error) {
    std::cerr << "device: " << error.what() << '\n';
    return 1;
  }
}
