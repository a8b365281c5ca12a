#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace demo {

/// A command line as CLI11 reads it. CLI11 is slow to compile, so only command_line.cpp includes
/// it. Bad input throws std::invalid_argument and prints nothing, so that one rank can report it.
class CommandLine {
 public:
  using Names = std::initializer_list<const char*>;

  /// `words` follow the program's name. Each of `options` takes a value, and one with no dashes in
  /// its name is positional. `flags` take none, and "-h,--help" is one flag with two spellings.
  CommandLine(std::span<char* const> words, Names options, Names flags = {});

  /// The values of each option or flag that was given, in order.
  [[nodiscard]] const auto& given() const { return given_; }
  [[nodiscard]] bool has(const std::string& name) const { return given_.contains(name); }
  [[nodiscard]] std::vector<std::string> all(const std::string& name) const;

  /// These return the last value of an option that is repeated.
  [[nodiscard]] std::string get(const std::string& name, const std::string& fallback) const;
  [[nodiscard]] std::optional<double> number(const std::string& name) const;
  [[nodiscard]] std::optional<double> share(const std::string& name) const;  ///< From 0 to 1.
  [[nodiscard]] std::optional<std::size_t> whole(const std::string& name, std::size_t least,
                                                 std::size_t most) const;

 private:
  std::map<std::string, std::vector<std::string>> given_;
};

}  // namespace demo
