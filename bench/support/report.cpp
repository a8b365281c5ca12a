#include "support/report.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int name_width = 26;
constexpr int column_width = 12;

std::string fixed(double value, int decimals, const char* suffix) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value << suffix;
  return text.str();
}

std::string scientific(double value, int decimals) {
  std::ostringstream text;
  text << std::scientific << std::setprecision(decimals) << value;
  return text.str();
}

std::string show(double value, Unit unit) {
  switch (unit) {
    case Unit::seconds:
      return value < 1e-3 ? fixed(value * 1e6, 1, " us") : fixed(value * 1e3, 2, " ms");
    case Unit::bytes:
      return value < 0x1p20 ? fixed(value / 0x1p10, 1, " KiB") : fixed(value / 0x1p20, 1, " MiB");
    case Unit::factor: return fixed(value, 2, "x");
    case Unit::fine_factor: return fixed(value, 4, "x");
    case Unit::number: return fixed(value, 4, "");
    case Unit::count: return fixed(value, 0, "");
    case Unit::share: return fixed(100 * value, 0, "%");
    case Unit::bytes_per_second: return fixed(value / 1e9, 1, " GB/s");
    case Unit::fine_share: return fixed(100 * value, 2, "%");
    case Unit::low_bytes_per_second: return fixed(value / 1e6, 0, " MB/s");
    case Unit::error: break;
  }
  return scientific(value, 2);
}

// A count is written as an integer. The library writes NaN and Inf as null.
Json json_number(double value) {
  const bool whole = std::abs(value) < 0x1p53 && value == std::trunc(value);
  return whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

std::ofstream open_figures(const std::string& file) {
  std::ofstream figures(file, std::ios::app);
  if (!figures) throw std::runtime_error("cannot write to " + file);
  return figures;
}

// A row may be named after a file, whose name need not be UTF-8. Keys never need an escape.
void append(const std::string& file, std::string key, const Json& value) {
  if (file.empty()) return;
  std::ranges::replace_if(
      key, [](unsigned char c) { return c == '"' || c == '\\' || c < ' '; }, '_');
  open_figures(file)
      << Json::object({{key, value}}).dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

void print_name(const std::string& name) {
  std::cout << "  " << std::left << std::setw(name_width) << name << std::right;
}

}  // namespace

Report::Report(const std::string& title, std::string prefix, std::vector<Column> columns,
               const std::string& figures_file)
    : prefix_(std::move(prefix)), columns_(std::move(columns)), figures_file_(figures_file) {
  // A file that cannot be written is refused before anything is measured.
  if (!figures_file.empty()) open_figures(figures_file);
  std::cout << '\n' << title << '\n';
  print_name("");
  for (const Column& column : columns_) std::cout << std::setw(column_width) << column.heading;
  std::cout << '\n' << std::flush;
}

void Report::add(const std::string& name, const std::vector<std::optional<double>>& values) {
  Json members = Json::object();
  print_name(name);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::optional<double>& value = values.at(i);
    std::cout << std::setw(column_width) << (value ? show(*value, columns_[i].unit) : "-");
    if (value) members[columns_[i].key] = json_number(*value);
  }
  std::cout << '\n' << std::flush;
  append(figures_file_, prefix_ + '/' + name, members);
}

void add_figure(const std::string& figures_file, const std::string& key, double value) {
  append(figures_file, key, json_number(value));
}

void show_figure(const std::string& figures_file, const std::string& key, double value) {
  std::cout << "  " << std::left << std::setw(37) << key << ' ' << std::right
            << std::setprecision(4) << value << '\n'
            << std::flush;
  add_figure(figures_file, key, value);
}

void add_series(const std::string& figures_file, const std::string& key,
                const std::vector<double>& values) {
  Json items = Json::array();
  for (const double value : values) items.push_back(json_number(value));
  append(figures_file, key, items);
}

std::string size_name(std::size_t bytes) {
  for (const char* unit : {"B", "KiB", "MiB"}) {
    if (bytes % 1024 != 0) return std::to_string(bytes) + unit;
    bytes /= 1024;
  }
  return std::to_string(bytes) + "GiB";
}

}  // namespace bench
