#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>
#include <type_traits>

namespace qcomm::detail {

inline void append(std::string& text, std::string_view part) { text += part; }

template <class Number>
  requires std::is_arithmetic_v<Number>
void append(std::string& text, Number number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.data(), digits.data() + 32, number).ptr);
}

/// Joins strings and numbers, whatever the locale: ranks compare these texts.
template <class... Parts>
__attribute__((cold, noinline)) std::string text(const Parts&... parts) {
  std::string joined;
  (append(joined, parts), ...);
  return joined;
}

/// To three digits.
inline std::string brief(double number) {
  std::array<char, 32> digits{};
  return {
      digits.data(),
      std::to_chars(digits.data(), digits.data() + 32, number, std::chars_format::general, 3).ptr};
}

}  // namespace qcomm::detail
