#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace bench {

enum class Unit {
  seconds,
  bytes,
  factor,
  fine_factor,
  number,
  count,
  share,
  fine_share,
  error,
  bytes_per_second,
  low_bytes_per_second
};

/// One figure of every row: its key in JSON, its heading in the table and how it is shown there.
struct Column {
  std::string key;
  std::string heading;
  Unit unit;
};

/// Prints a table row by row. Given a file, it also appends each row to it as a line of JSON,
/// `{"prefix/name": {...}}`. scripts/bench joins the lines of all programs into one object.
class Report {
 public:
  Report(const std::string& title, std::string prefix, std::vector<Column> columns,
         const std::string& figures_file);

  /// Takes a value for each column, or none where the figure does not apply.
  void add(const std::string& name, const std::vector<std::optional<double>>& values);

 private:
  std::string prefix_;
  std::vector<Column> columns_;
  std::string figures_file_;
};

/// Appends `{"key": value}` to the file of figures, if there is one.
void add_figure(const std::string& figures_file, const std::string& key, double value);

/// Prints it too.
void show_figure(const std::string& figures_file, const std::string& key, double value);

/// Likewise for an array, which is not printed.
void add_series(const std::string& figures_file, const std::string& key,
                const std::vector<double>& values);

/// The shortest exact spelling that parse_bytes reads back, such as "64MiB".
std::string size_name(std::size_t bytes);

}  // namespace bench
