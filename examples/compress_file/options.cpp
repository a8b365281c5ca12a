#include "options.hpp"

#include <stdexcept>
#include <string>
#include <system_error>

#include "command_line.hpp"

namespace {

namespace fs = std::filesystem;

[[noreturn]] void reject(const std::string& message) {
  throw std::invalid_argument(message + "; see --help");
}

void read_layout(const demo::CommandLine& line, Options& options) {
  options.input = line.get("ARRAY", "");
  if (options.input.empty()) reject("name the array to compress");

  const std::string type = line.get("--type", "");
  const auto element = type.empty() ? raw::type_in_name(options.input) : raw::parse_type(type);
  if (!element) reject("give --type f32 or --type f64");
  options.type = *element;

  const std::string shape = line.get("--shape", "");
  const auto extents =
      shape.empty() ? raw::extents_in_name(options.input) : raw::parse_extents(shape);
  if (!extents) reject("give --shape with one to five extents above 0, like 20x30");
  options.extents = *extents;
}

void read_compressor(const demo::CommandLine& line, Options& options) {
  options.absolute = line.number("--absolute");
  options.relative = line.number("--relative");
  options.pointwise = line.number("--pointwise");
  options.psnr = line.number("--psnr");
  options.fill = line.number("--fill");
  const std::string effort = line.get("--effort", "fast");
  const std::optional<qcomm::Effort> chosen = raw::parse_effort(effort);
  if (!chosen) reject("--effort takes fast, compact or smallest, not '" + effort + "'");
  options.effort = *chosen;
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
  const demo::CommandLine line(
      words,
      {"ARRAY", "--absolute", "--relative", "--pointwise", "--psnr", "--type", "--shape",
       "--effort", "--fill", "--stream", "--output", "--restore"},
      {"-h,--help"});
  Options options;
  options.help = line.has("--help");
  if (options.help) return options;
  for (const auto& [name, values] : line.given()) {
    if (values.size() > 1) reject(name + " is given twice");
    if (values[0].empty()) reject(name + " needs a value");
  }

  options.restore = line.has("--restore");
  options.output = line.get("--output", "");
  if (options.restore) {
    options.input = line.get("--restore", "");
    if (options.output.empty() || line.given().size() > 2) {
      reject("--restore needs --output, and no more");
    }
  } else {
    read_layout(line, options);
    read_compressor(line, options);
    options.stream = line.get("--stream", "");
  }
  require_distinct(options.input, options.stream);
  require_distinct(options.input, options.output);
  require_distinct(options.stream, options.output);
  return options;
}
