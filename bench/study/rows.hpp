#pragma once

#include <fstream>
#include <string>

namespace bench {

/// Appends to a CSV file with one figure a row, so that files of several machines can be joined.
class Rows {
 public:
  /// An empty `file` takes nothing.
  Rows(const std::string& file, const std::string& label, const std::string& commit);

  /// What the next rows were measured on.
  std::string backend;
  std::string isa;
  std::string link;

  void add(const std::string& operation, const std::string& stack, std::size_t bytes,
           const std::string& metric, const std::string& value);
  void add(const std::string& operation, const std::string& stack, std::size_t bytes,
           const std::string& metric, double value);

 private:
  std::ofstream file_;
  std::string machine_;  ///< The columns that all rows share.
};

}  // namespace bench
