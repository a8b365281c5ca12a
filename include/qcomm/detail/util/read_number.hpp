#pragma once

#include <cerrno>
#include <cfenv>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdlib>
#include <optional>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>

// The inverse of `text` for numbers: all of the word must be a number that the type can hold.
// Neither the locale nor the rounding mode matters, since ranks must read the same bits.
namespace qcomm::detail {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

template <std::integral Number>
std::optional<Number> read_number(std::string_view word) {
  Number number{};
  const char* const end = word.data() + word.size();
  const auto [last, error] = std::from_chars(end - word.size(), end, number);
  return error == std::errc{} && last == end ? std::optional{number} : std::nullopt;
}

/// Spells -1.25e3 as -125e1, which every locale reads alike. Empty if it is no decimal number.
inline std::string without_point(std::string_view word) {
  const std::string_view sign = word.starts_with('-') ? "-" : "";
  word.remove_prefix(sign.size());
  if (word == "inf" || word == "infinity" || word == "nan") return text(sign, word);

  std::optional<int> exponent = 0;
  if (const std::size_t mark = word.find_first_of("eE"); mark != std::string_view::npos) {
    std::string_view power = word.substr(mark + 1);
    if (power.starts_with('+') && !power.starts_with("+-")) power.remove_prefix(1);
    exponent = read_number<int>(power);
    word = word.substr(0, mark);
  }
  const std::size_t point = word.find('.');
  const std::string_view fraction = point == std::string_view::npos ? "" : word.substr(point + 1);
  const std::string digits = text(word.substr(0, point), fraction);
  if (!exponent || digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) {
    return {};
  }
  return text(sign, digits, "e", *exponent - static_cast<long long>(fraction.size()));
}

/// Not with `std::from_chars`, which libc++ has for these types only from version 20.
template <std::floating_point Number>
std::optional<Number> read_number(std::string_view word) {
  const std::string plain = without_point(word);
  if (plain.empty()) return std::nullopt;

  std::fenv_t callers{};
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  errno = 0;
  Number number{};
  if constexpr (std::same_as<Number, float>) {
    number = std::strtof(plain.c_str(), nullptr);
  } else if constexpr (std::same_as<Number, double>) {
    number = std::strtod(plain.c_str(), nullptr);
  } else {
    number = static_cast<Number>(std::strtold(plain.c_str(), nullptr));
  }
  // A subnormal number sets ERANGE too.
  const bool is_lost = errno == ERANGE && (number == 0 || std::isinf(number));
  std::fesetenv(&callers);
  return is_lost ? std::nullopt : std::optional{number};
}

}  // namespace qcomm::detail
