#include "options.hpp"

#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <system_error>

namespace {

namespace fs = std::filesystem;

/// Options by name; the one word that is no option has the empty name.
using Named = std::map<std::string, std::string>;

[[noreturn]] void reject(const std::string& message) {
  throw std::invalid_argument(message + "; see --help");
}

Named pair_up(std::span<char* const> words) {
  Named named;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string name = **word == '-' ? *word : "";
    if (name == "--help" || name == "-h") return {{"--help", ""}};
    if (!name.empty()) {
      ++word;
      if (word == words.end() || **word == '\0') reject(name + " needs a value");
    }
    if (!named.emplace(name, *word).second) {
      reject((name.empty() ? "the input" : name) + " is given twice");
    }
  }
  return named;
}

/// Removes the option, so that what is left at the end was not understood.
std::string take(Named& named, const std::string& name) {
  const auto entry = named.extract(name);
  return entry ? entry.mapped() : "";
}

std::optional<double> take_number(Named& named, const std::string& name) {
  const std::string text = take(named, name);
  if (text.empty()) return std::nullopt;
  char* rest = nullptr;
  const double number = std::strtod(text.c_str(), &rest);
  if (*rest != '\0') reject(name + " takes a number, not '" + text + "'");
  return number;
}

void take_array(Named& named, Options& options) {
  options.input = take(named, "");
  if (options.input.empty()) reject("name the array to compress");

  const std::string type = take(named, "--type");
  const auto element = type.empty() ? raw::type_in_name(options.input) : raw::parse_type(type);
  if (!element) reject("give --type f32 or --type f64");
  options.type = *element;

  const std::string shape = take(named, "--shape");
  const auto extents =
      shape.empty() ? raw::extents_in_name(options.input) : raw::parse_extents(shape);
  if (!extents) reject("give --shape with one to three extents above 0, like 20x30");
  options.extents = *extents;
}

void take_compressor(Named& named, Options& options) {
  options.absolute = take_number(named, "--absolute");
  options.relative = take_number(named, "--relative");
  options.pointwise = take_number(named, "--pointwise");
  options.psnr = take_number(named, "--psnr");
  options.fill = take_number(named, "--fill");
  const std::string effort = take(named, "--effort");
  options.compact = effort == "compact";
  if (!effort.empty() && effort != "fast" && !options.compact) {
    reject("--effort takes fast or compact, not '" + effort + "'");
  }
}

// `equivalent` sees through links, but only between files that exist.
void require_distinct(const fs::path& kept, const fs::path& written) {
  if (kept.empty() || written.empty()) return;
  std::error_code missing;
  if (fs::equivalent(kept, written, missing) ||
      fs::weakly_canonical(fs::absolute(kept)) == fs::weakly_canonical(fs::absolute(written))) {
    throw std::invalid_argument("writing " + written.string() + " would overwrite " +
                                kept.string() + "; choose another name");
  }
}

}  // namespace

Options parse_options(std::span<char* const> words) {
  Named named = pair_up(words);
  Options options;
  options.help = named.contains("--help");
  if (options.help) return options;

  options.restore = named.contains("--restore");
  options.output = take(named, "--output");
  if (options.restore) {
    options.input = take(named, "--restore");
    if (options.output.empty() || !named.empty()) reject("--restore needs --output, and no more");
  } else {
    take_array(named, options);
    take_compressor(named, options);
    options.stream = take(named, "--stream");
    if (!named.empty()) reject("unknown option '" + named.begin()->first + "'");
  }
  require_distinct(options.input, options.stream);
  require_distinct(options.input, options.output);
  require_distinct(options.stream, options.output);
  return options;
}
