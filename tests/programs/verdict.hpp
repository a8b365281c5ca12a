#pragma once

#include <cstdlib>
#include <iostream>
#include <string_view>

namespace qcomm::test {

/// The status of a program that cannot run its test here.
inline constexpr int skipped = 77;

/// The assertion of test programs, which must control `main` and so do without Catch2.
inline void expect(bool holds, std::string_view claim) {
  if (holds) return;
  std::cerr << "It is not true that " << claim << ".\n";
  std::_Exit(EXIT_FAILURE);
}

}  // namespace qcomm::test
