#include "options.hpp"

#include <stdexcept>

#include "command_line.hpp"

namespace demo {
namespace {

Method find_method(const std::string& name) {
  std::string names;
  for (const Method& method : all_methods()) {
    if (method.name == name) return method;
    names += (names.empty() ? "" : ", ") + method.name;
  }
  throw std::invalid_argument("--only takes one of " + names + ", not '" + name + "'");
}

}  // namespace

Options parse_options(std::span<char* const> arguments) {
  const CommandLine line(arguments, {"--epochs", "--seeds", "--only", "--data"},
                         {"--generated", "-h,--help"});
  Options options;
  options.recipe.epochs = line.whole("--epochs", 1, 9999).value_or(options.recipe.epochs);
  options.seeds = line.whole("--seeds", 1, 9999).value_or(options.seeds);
  for (const std::string& name : line.all("--only")) options.methods.push_back(find_method(name));
  if (line.has("--data")) options.data = line.get("--data", "");
  options.generated = line.has("--generated");
  options.help = line.has("--help");

  if (options.data && options.generated) {
    throw std::invalid_argument("give --data or --generated, not both");
  }
  if (options.methods.empty()) options.methods = all_methods();
  return options;
}

std::string usage() {
  // CMake turns options.txt, which scripts/demo shows too, into this string literal.
  return "Usage: mpirun -n RANKS train [OPTION]...\n"
#include "options.txt.inc"
      ;
}

}  // namespace demo
