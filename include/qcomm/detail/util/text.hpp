#pragma once

#include <array>
#include <charconv>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

namespace qcomm::detail {

__attribute__((noinline)) inline void append_text(std::string& words, std::string_view part) {
  words += part;
}

template <class Number>
  requires std::is_arithmetic_v<Number>
__attribute__((noinline)) void append_text(std::string& words, Number number) {
  std::array<char, 32> digits{};
  const char* const end = std::to_chars(digits.data(), digits.data() + 32, number).ptr;
  append_text(words, {digits.data(), static_cast<std::size_t>(end - digits.data())});
}

/// A string or a number within a message. All take this one type, so that the code that joins them
/// is compiled once.
struct TextPart {
  template <class Part>
  TextPart(const Part& part)  // NOLINT(*-explicit-*)
      : address{static_cast<const void*>(&part)}, add{[](std::string& words, const void* given) {
          append_text(words, *static_cast<const Part*>(given));
        }} {}
  template <std::size_t size>
  TextPart(const char (&part)[size])  // NOLINT(*-explicit-*, *-avoid-c-arrays)
      : address{part}, add{&add_characters} {}

  static void add_characters(std::string& words, const void* given) {
    append_text(words, static_cast<const char*>(given));
  }

  const void* address;
  void (*add)(std::string&, const void*);
};

__attribute__((noinline)) inline std::string join(std::initializer_list<TextPart> parts) {
  std::string joined;
  for (const TextPart& part : parts) part.add(joined, part.address);
  return joined;
}

/// Joins strings and numbers, whatever the locale: ranks compare these texts.
template <class... Parts>
std::string text(const Parts&... parts) {
  return join({parts...});
}

/// The number to three digits.
inline std::string brief(double number) {
  std::array<char, 32> digits{};
  return {
      digits.data(),
      std::to_chars(digits.data(), digits.data() + 32, number, std::chars_format::general, 3).ptr};
}

}  // namespace qcomm::detail
