#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// The syntax of a stack: name(value, key=value) + name / name.

namespace qcomm::detail {

inline std::string without_case_or_spaces(std::string_view given) {
  std::string plain;
  for (const char c : given) {
    if (c == ' ' || (c >= '\t' && c <= '\r')) continue;
    plain += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return plain;
}

/// Not inside parentheses.
inline std::vector<std::string_view> split_at(char separator, std::string_view words) {
  std::vector<std::string_view> parts;
  std::size_t first = 0;
  int depth = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    depth += int{words[i] == '('} - int{words[i] == ')'};
    if (words[i] != separator || depth != 0) continue;
    parts.push_back(words.substr(first, i - first));
    first = i + 1;
  }
  parts.push_back(words.substr(first));
  return parts;
}

/// One name with its settings. Those without a key are taken in the order in which they are read.
class Term {
 public:
  explicit Term(std::string_view words) : name_{words.substr(0, words.find('('))} {
    if (name_.size() == words.size()) return;
    if (words.back() != ')') throw InvalidArgument(text("\"", words, "\" must end with ')'"));
    const std::string_view inside = words.substr(name_.size() + 1, words.size() - name_.size() - 2);
    if (!inside.empty()) settings_ = split_at(',', inside);
  }

  [[nodiscard]] std::string_view name() const { return name_; }

  /// Also by the name of its type.
  [[nodiscard]] bool is(std::string_view name, std::string_view type) const {
    return name_ == name || name_ == type;
  }

  template <class Number>
  void read(std::string_view key, Number& number) {
    if (const auto value = take(key)) number = parse<Number>(key, *value);
  }

  void read(std::string_view key, std::optional<double>& number) {
    if (const auto value = take(key)) number = parse<double>(key, *value);
  }

  /// `names` are those of the enumerators, in order.
  template <class Enum>
  void read(std::string_view key, Enum& choice, std::initializer_list<std::string_view> names) {
    const auto value = take(key);
    if (!value) return;
    const auto* const found = std::ranges::find(names, *value);
    choice = static_cast<Enum>(found - names.begin());
    if (found != names.end()) return;
    std::string known;
    for (const std::string_view name : names) known += text(known.empty() ? "" : ", ", name);
    throw InvalidArgument(text(name_, ": ", key, " is \"", *value, "\"; use one of ", known));
  }

  /// Throws if a setting was not read.
  void finish() const {
    if (settings_.empty()) return;
    throw InvalidArgument(text(name_, ": \"", settings_.front(),
                               "\" is unknown or repeated; it takes ",
                               keys_.empty() ? "no settings" : keys_));
  }

 private:
  std::optional<std::string_view> take(std::string_view key) {
    keys_ += text(keys_.empty() ? "" : ", ", key);
    const std::string start = text(key, "=");
    const auto found = std::ranges::find_if(settings_, [&](const std::string_view& setting) {
      return setting.starts_with(start) ||
             (&setting == settings_.data() && setting.find('=') == std::string_view::npos &&
              in_order_);
    });
    in_order_ = found != settings_.end() && !found->starts_with(start);
    if (found == settings_.end()) return std::nullopt;
    const std::string_view value = found->substr(in_order_ ? 0 : start.size());
    settings_.erase(found);
    return value;
  }

  template <class Number>
  [[nodiscard]] Number parse(std::string_view key, std::string_view value) const {
    Number number{};
    const char* const end = value.data() + value.size();
    const auto [last, error] = std::from_chars(end - value.size(), end, number);
    if (error != std::errc{} || last != end) {
      throw InvalidArgument(text(name_, ": ", key, " is \"", value, "\"; use a ",
                                 std::is_integral_v<Number> ? "whole number" : "number"));
    }
    return number;
  }

  std::string_view name_;
  std::vector<std::string_view> settings_;
  std::string keys_;
  bool in_order_ = true;
};

}  // namespace qcomm::detail
