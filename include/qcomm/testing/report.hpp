#pragma once

#include <algorithm>
#include <map>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace qcomm::testing {

/// What the conformance kit found. Later releases may add checks and figures.
struct Report {
  struct Check {
    std::string name;
    std::string failure;  ///< Empty if it passed.
  };

  std::string subject;        ///< The policy's `describe()`.
  std::vector<Check> checks;  ///< Those that ran. One for a claim that is not made is left out.
  std::map<std::string, double> figures;

  [[nodiscard]] bool passed() const {
    return std::ranges::all_of(checks, [](const Check& check) { return check.failure.empty(); });
  }

  [[nodiscard]] bool ran(std::string_view name) const {
    return std::ranges::any_of(checks, [&](const Check& check) { return check.name == name; });
  }

  [[nodiscard]] bool failed(std::string_view name) const {
    return std::ranges::any_of(
        checks, [&](const Check& check) { return check.name == name && !check.failure.empty(); });
  }

  /// A verdict, and a line for each check and figure.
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
