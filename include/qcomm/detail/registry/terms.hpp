#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/read_number.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>
#include <utility>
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

/// Returns what comes before the first separator outside parentheses, and leaves in `words` what
/// comes after it: nothing if there is no separator.
inline std::string_view take_until(char separator, std::optional<std::string_view>& words) {
  const std::string_view all = std::exchange(words, std::nullopt).value_or("");
  std::ptrdiff_t depth = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    depth += int{all[i] == '('} - int{all[i] == ')'};
    if (all[i] != separator || depth != 0) continue;
    words = all.substr(i + 1);
    return all.substr(0, i);
  }
  return all;
}

/// One name with its settings. Those without a key are taken in the order in which they are read.
class Term {
 public:
  /// Sets `number` if the string gives that setting. It throws `InvalidArgument` for a value that
  /// is not a number of this type, or has a leading zero. Keys are compared without case.
  template <class Number>
  void read(std::string_view key, Number& number) {
    if (const auto value = take(key)) number = parse<Number>(key, *value);
  }

  /// The same for a setting that may be absent.
  template <class Number>
  void read(std::string_view key, std::optional<Number>& number) {
    if (const auto value = take(key)) number = parse<Number>(key, *value);
  }

  /// The same for an enumeration that counts from 0, or a `bool`. `names` are those of its values,
  /// in order. It throws `InvalidArgument` for any other word.
  template <class Enum>
  void read(std::string_view key, Enum& choice, std::initializer_list<std::string_view> names) {
    if (const auto value = take(key)) choice = static_cast<Enum>(index_of(key, *value, names));
  }

 protected:
  explicit Term(std::string_view words) : name_{words.substr(0, words.find('('))} {
    if (name_.size() == words.size()) return;
    if (words.back() != ')') throw InvalidArgument(text("\"", words, "\" must end with ')'"));
    std::optional inside = words.substr(name_.size() + 1, words.size() - name_.size() - 2);
    if (inside->empty()) return;
    while (inside) settings_.push_back(take_until(',', inside));
  }

  [[nodiscard]] std::string_view name() const { return name_; }

  /// Whether the term has this short name, or the lower-case name of the C++ type.
  [[nodiscard]] bool is(std::string_view name, std::string_view type = {}) const {
    return name_ == name || (!type.empty() && name_ == type);
  }

  /// The first setting, if that is a stack: it has no key, and begins with a letter.
  std::optional<std::string_view> take_stack() {
    if (settings_.empty() || has_key(settings_.front())) return std::nullopt;
    const std::string_view stack = settings_.front();
    if (stack.empty() || stack.front() < 'a' || stack.front() > 'z') return std::nullopt;
    settings_.erase(settings_.begin());
    return stack;
  }

  std::optional<std::string_view> take(std::string_view key) {
    keys_ += text(keys_.empty() ? "" : ", ", key);
    const std::string start = without_case_or_spaces(key) + "=";
    auto found = settings_.begin();
    in_order_ = in_order_ && !settings_.empty() && !has_key(*found);
    while (!in_order_ && found != settings_.end() && !found->starts_with(start)) ++found;
    if (found == settings_.end()) return std::nullopt;
    const std::string_view value = found->substr(in_order_ ? 0 : start.size());
    settings_.erase(found);
    return value;
  }

  /// Throws if a setting was not read.
  void finish() const {
    if (settings_.empty()) return;
    const std::string_view setting = settings_.front();
    refuse_leading_zero(setting);
    const bool is_number = !setting.empty() && is_digit(setting.front());
    throw InvalidArgument(text(name_, ": \"", setting, "\" is unknown or repeated; it takes ",
                               keys_.empty() ? "no settings" : keys_, is_number ? comma_hint : ""));
  }

 private:
  static constexpr const char* comma_hint =
      ". A comma separates settings, so write 1024 for 1,024 and 0.01 for 0,01";

  static bool has_key(std::string_view setting) { return setting.find('=') < setting.find('('); }

  /// Such a number is most often what follows the comma in 1,024 or 0,01.
  void refuse_leading_zero(std::string_view value) const {
    const std::string_view digits = value.substr(value.starts_with('-') ? 1 : 0);
    if (digits.size() < 2 || digits[0] != '0' || !is_digit(digits[1])) return;
    throw InvalidArgument(text(name_, ": \"", value, "\" has a leading zero", comma_hint));
  }

  template <class Number>
  [[nodiscard]] Number parse(std::string_view key, std::string_view value) const {
    refuse_leading_zero(value);
    const std::optional<Number> number = read_number<Number>(value);
    if (!number) {
      throw InvalidArgument(text(name_, ": ", key, " is \"", value, "\"; use a ",
                                 std::is_integral_v<Number> ? "whole number" : "number"));
    }
    return *number;
  }

  [[nodiscard]] int index_of(std::string_view key, std::string_view value,
                             std::initializer_list<std::string_view> names) const {
    std::string known;
    int index = 0;
    for (const std::string_view name : names) {
      if (without_case_or_spaces(name) == value) return index;
      known += text(index++ == 0 ? "" : ", ", name);
    }
    throw InvalidArgument(text(name_, ": ", key, " is \"", value, "\"; use one of ", known));
  }

  std::string_view name_;
  std::vector<std::string_view> settings_;
  std::string keys_;
  bool in_order_ = true;
};

}  // namespace qcomm::detail
