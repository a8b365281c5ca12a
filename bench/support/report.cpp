#include "support/report.hpp"

#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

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

// JSON cannot spell NaN or Inf.
std::string json_number(double value) {
  std::ostringstream text;
  text << std::setprecision(10) << value;
  return std::isfinite(value) ? text.str() : "null";
}

// A row may be named after a file.
std::string json_text(std::string text) {
  for (char& letter : text) {
    if (letter == '"' || letter == '\\' || static_cast<unsigned char>(letter) < ' ') letter = '_';
  }
  return text;
}

std::ofstream open_figures(const std::string& file) {
  std::ofstream figures(file, std::ios::app);
  if (!figures) throw std::runtime_error("cannot write to " + file);
  return figures;
}

void print_name(const std::string& name) {
  std::cout << "  " << std::left << std::setw(name_width) << name << std::right;
}

}  // namespace

Report::Report(const std::string& title, std::string prefix, std::vector<Column> columns,
               const std::string& figures_file)
    : prefix_(std::move(prefix)), columns_(std::move(columns)) {
  if (!figures_file.empty()) figures_ = open_figures(figures_file);
  std::cout << '\n' << title << '\n';
  print_name("");
  for (const Column& column : columns_) std::cout << std::setw(column_width) << column.heading;
  std::cout << '\n' << std::flush;
}

void Report::add(const std::string& name, const std::vector<std::optional<double>>& values) {
  std::string members;
  print_name(name);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::optional<double>& value = values.at(i);
    std::cout << std::setw(column_width) << (value ? show(*value, columns_[i].unit) : "-");
    if (!value) continue;
    members += (members.empty() ? "\"" : ", \"") + columns_[i].key + "\": " + json_number(*value);
  }
  std::cout << '\n' << std::flush;
  if (figures_.is_open()) {
    figures_ << '"' << prefix_ << '/' << json_text(name) << "\": {" << members << "}\n"
             << std::flush;
  }
}

void add_figure(const std::string& figures_file, const std::string& key, double value) {
  if (figures_file.empty()) return;
  open_figures(figures_file) << '"' << key << "\": " << json_number(value) << '\n';
}

void show_figure(const std::string& figures_file, const std::string& key, double value) {
  std::cout << "  " << std::left << std::setw(38) << key << std::right << std::setprecision(4)
            << value << '\n'
            << std::flush;
  add_figure(figures_file, key, value);
}

void add_series(const std::string& figures_file, const std::string& key,
                const std::vector<double>& values) {
  if (figures_file.empty()) return;
  std::string items;
  for (const double value : values) items += (items.empty() ? "" : ", ") + json_number(value);
  open_figures(figures_file) << '"' << json_text(key) << "\": [" << items << "]\n";
}

std::string size_name(std::size_t bytes) {
  for (const char* unit : {"B", "KiB", "MiB"}) {
    if (bytes % 1024 != 0) return std::to_string(bytes) + unit;
    bytes /= 1024;
  }
  return std::to_string(bytes) + "GiB";
}

}  // namespace bench
