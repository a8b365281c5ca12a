#include "support/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <optional>
#include <stdexcept>

namespace bench {
namespace {

using Units = std::map<std::string, double>;

std::optional<double> parse_quantity(const std::string& text, const Units& units) {
  char* rest = nullptr;
  const double number = std::strtod(text.c_str(), &rest);
  const auto unit = units.find(rest);
  if (unit == units.end() || !std::isfinite(number) || number <= 0) return std::nullopt;
  return number * unit->second;
}

}  // namespace

std::vector<std::string> Arguments::list(const std::string& name,
                                         const std::string& fallback) const {
  return split(get(name, fallback), ',');
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> items(1);
  for (const char letter : text) {
    if (letter == separator) {
      items.emplace_back();
    } else {
      items.back() += letter;
    }
  }
  return items;
}

std::size_t parse_bytes(const std::string& text) {
  if (text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9') {
    throw std::invalid_argument("the size '" + text +
                                "' has a leading zero. A comma separates sizes, so write 4096 for "
                                "4,096");
  }
  const auto bytes =
      parse_quantity(text, {{"", 1}, {"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}});
  // The limit keeps a length within MPI's int.
  if (!bytes || std::fmod(*bytes, sizeof(float)) != 0 || *bytes > 0x1p32) {
    throw std::invalid_argument("the size is '" + text +
                                "'; write a multiple of 4 bytes up to 4GiB, like 4096 or 64MiB");
  }
  return static_cast<std::size_t>(*bytes);
}

std::vector<std::size_t> parse_sizes(const std::vector<std::string>& texts) {
  std::vector<std::size_t> sizes(texts.size());
  std::transform(texts.begin(), texts.end(), sizes.begin(), parse_bytes);
  return sizes;
}

double parse_rate(const std::string& text) {
  const auto bits = parse_quantity(text, {{"kbit", 1e3}, {"mbit", 1e6}, {"gbit", 1e9}});
  if (!bits) {
    throw std::invalid_argument("the rate is '" + text + "'; write it like 200mbit or 10gbit");
  }
  return *bits / 8;
}

double parse_positive(const std::string& text) {
  const auto number = parse_quantity(text, {{"", 1}});
  if (!number) throw std::invalid_argument("'" + text + "' is not a positive number");
  return *number;
}

}  // namespace bench
