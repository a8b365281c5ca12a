#include "command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

namespace demo {
namespace {

/// Checks every value with `read`, and returns the last.
template <class Number, class Read>
std::optional<Number> last_of(const CommandLine& line, const std::string& name,
                              const std::string& wanted, const Read& read) {
  const std::vector<std::string> texts = line.all(name);
  Number number{};
  const auto bad = std::ranges::find_if(
      texts, [&](const std::string& text) { return text.empty() || !read(text, number); });
  if (bad != texts.end()) {
    throw std::invalid_argument(name + " takes " + wanted + ", not '" + *bad + "'");
  }
  return texts.empty() ? std::nullopt : std::optional{number};
}

// CLI11 goes through long double, and rounding twice could miss a fill value by one bit.
bool read_double(const std::string& text, double& number) {
  char* rest = nullptr;
  number = std::strtod(text.c_str(), &rest);
  return *rest == '\0';
}

}  // namespace

CommandLine::CommandLine(std::span<char* const> words, Names options, Names flags) {
  std::vector<std::string> reversed(words.rbegin(), words.rend());
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  for (const std::string name : options) {
    app.add_option(name)->type_name("value")->take_all();
    // After `--name=`, CLI11 would take the next word for the value.
    if (std::ranges::count(reversed, name + '=') > 0) {
      throw std::invalid_argument(name + " needs a value");
    }
  }
  for (const char* name : flags) app.add_flag(name)->disable_flag_override();
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(error.what());
  }

  std::string known;
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0) given_[option->get_name()] = option->results();
    if (option->nonpositional()) known.append(" ").append(option->get_name());
  }
  if (const auto extras = app.remaining(); !extras.empty() && !has("--help")) {
    const std::string kind = extras[0].starts_with('-') ? "unknown option" : "unexpected argument";
    throw std::invalid_argument(kind + " '" + extras[0] + "'; the options are" + known);
  }
}

std::vector<std::string> CommandLine::all(const std::string& name) const {
  return has(name) ? given_.at(name) : std::vector<std::string>{};
}

std::string CommandLine::get(const std::string& name, const std::string& fallback) const {
  return has(name) ? given_.at(name).back() : fallback;
}

std::optional<double> CommandLine::number(const std::string& name) const {
  return last_of<double>(*this, name, "a number", read_double);
}

std::optional<double> CommandLine::share(const std::string& name) const {
  return last_of<double>(*this, name, "a number from 0 to 1", [](const auto& text, double& value) {
    return read_double(text, value) && value >= 0 && value <= 1;
  });
}

// CLI11 would read 010 as eight, and wrap a negative number around.
std::optional<std::size_t> CommandLine::whole(const std::string& name, std::size_t least,
                                              std::size_t most) const {
  const auto range = "a whole number from " + std::to_string(least) + " to " + std::to_string(most);
  return last_of<std::size_t>(*this, name, range, [&](const auto& text, std::size_t& value) {
    const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc{} && *rest == '\0' && value >= least && value <= most;
  });
}

}  // namespace demo
