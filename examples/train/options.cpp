#include "options.hpp"

#include <charconv>
#include <stdexcept>

namespace demo {
namespace {

std::size_t parse_count(const std::string& option, const std::string& text) {
  constexpr std::size_t largest = 9999;
  std::size_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > largest) {
    throw std::invalid_argument(option + " takes a whole number from 1 to " +
                                std::to_string(largest) + ", not '" + text + "'");
  }
  return count;
}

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
  Options options;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string option = *next++;
    const auto value = [&]() -> std::string {
      if (next == arguments.end()) throw std::invalid_argument(option + " needs a value");
      return *next++;
    };

    if (option == "--epochs") {
      options.recipe.epochs = parse_count(option, value());
    } else if (option == "--seeds") {
      options.seeds = parse_count(option, value());
    } else if (option == "--only") {
      options.methods.push_back(find_method(value()));
    } else if (option == "--data") {
      options.data = value();
    } else if (option == "--generated") {
      options.generated = true;
    } else if (option == "--help" || option == "-h") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option '" + option + "'; try --help");
    }
  }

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
