#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <map>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace qcomm::testing {

/// What `check_compressor`, `check_reducer` or `check_transport` found. Later releases may add
/// checks and figures.
struct Report {
  /// The result of one check.
  struct Check {
    std::string name;     ///< What was checked, such as `"zeros"`.
    std::string failure;  ///< Why it failed. It is empty if it passed.
  };

  std::string subject;        ///< The `describe()` of what was checked.
  std::vector<Check> checks;  ///< The checks that ran. Those that do not apply are left out.
  std::map<std::string, double> figures;  ///< Measurements by name, such as a reducer's depth.

  /// Returns whether no check failed.
  [[nodiscard]] bool passed() const {
    return std::ranges::all_of(checks, [](const Check& check) { return check.failure.empty(); });
  }

  /// Returns whether the check of this name ran.
  [[nodiscard]] bool ran(std::string_view name) const {
    return std::ranges::any_of(checks, [&](const Check& check) { return check.name == name; });
  }

  /// Returns whether the check of this name ran and failed.
  [[nodiscard]] bool failed(std::string_view name) const {
    return std::ranges::any_of(
        checks, [&](const Check& check) { return check.name == name && !check.failure.empty(); });
  }

  /// Returns a verdict, and a line for each check and figure.
  [[nodiscard]] std::string text() const {
    std::string lines = subject + (passed() ? ": passed\n" : ": FAILED\n");
    for (const Check& check : checks) {
      lines += check.failure.empty() ? "  ok      " + check.name + "\n"
                                     : "  FAILED  " + check.name + ": " + check.failure + "\n";
    }
    for (const auto& [name, value] : figures) {
      lines += qcomm::detail::text("  ", name, ": ", static_cast<float>(value), "\n");
    }
    return lines;
  }
};

}  // namespace qcomm::testing
