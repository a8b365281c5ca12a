#include "study/rows.hpp"

#include <Kokkos_Macros.hpp>
#include <filesystem>
#include <qcomm/detail/util/text.hpp>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

using qcomm::detail::text;

std::string cells(std::initializer_list<std::string> values) {
  std::string line;
  for (const std::string& value : values) {
    line += line.empty() ? "\"" : ",\"";
    for (const char c : value) line.append(c == '"' ? 2 : 1, c);
    line += '"';
  }
  return line;
}

/// An apostrophe keeps a spreadsheet from running the cell as a formula. results.py takes it off.
std::string as_text(const std::string& cell) {
  const std::size_t first = cell.find_first_not_of("' \t\r\n");
  return first != std::string::npos && first == cell.find_first_of("-=+@") ? "'" + cell : cell;
}

std::string processor() {
  std::ifstream info{"/proc/cpuinfo"};
  std::string line;
  while (std::getline(info, line) && !line.starts_with("model name")) {
  }
  return text(info ? line.substr(line.find(':') + 2) : "a processor", ", ",
              std::thread::hardware_concurrency(), " cores");
}

}  // namespace

Rows::Rows(const std::string& file, const std::string& label, const std::string& commit)
    : machine_{cells(
          {as_text(label), processor(), BENCH_COMPILER,
           text(KOKKOS_VERSION / 10000, ".", KOKKOS_VERSION / 100 % 100, ".", KOKKOS_VERSION % 100),
           as_text(commit)})} {
  if (file.empty()) return;
  const bool is_new = !std::filesystem::exists(file);
  file_.open(file, std::ios::app);
  if (!file_) throw std::runtime_error("cannot write " + file);
  if (is_new)
    file_ << "label,hardware,compiler,kokkos,commit,backend,isa,link,operation,stack,bytes,metric,"
             "value\n";
}

void Rows::add(const std::string& operation, const std::string& stack, std::size_t bytes,
               const std::string& metric, const std::string& value) {
  file_ << machine_ << ','
        << cells({backend, isa, link, operation, stack, text(bytes), metric, value}) << '\n';
}

void Rows::add(const std::string& operation, const std::string& stack, std::size_t bytes,
               const std::string& metric, double value) {
  add(operation, stack, bytes, metric, text(value));
}

}  // namespace bench
