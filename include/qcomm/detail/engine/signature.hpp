#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace qcomm::detail {

inline std::uint64_t hash_text(std::string_view characters) {
  std::uint64_t hash = characters.size();
  for (const char c : characters) hash = hash_combine(hash, static_cast<unsigned char>(c));
  return hash;
}

/// The description of a collective's policies, hashed once.
struct StackName {
  explicit StackName(std::string description) : name{std::move(description)} {}

  std::string name;
  std::uint64_t hash = hash_text(name);
};

/// Everything about a call that must be the same on all ranks.
struct Signature {
  const StackName* stack = nullptr;
  std::string_view action{};
  std::string_view type{};             ///< Empty for a call without a buffer.
  std::optional<std::size_t> count{};  ///< Absent where each rank has its own.

  Shape shape{};
  std::int64_t slot = 0;
  std::uint64_t number = 0;
  std::optional<int> root{};
  std::span<const std::size_t> counts{};   ///< Of each rank's part, if the buffer has parts.
  std::span<const std::size_t> tensors{};  ///< The lengths of a list's tensors.
  std::uint64_t shapes = 0;                ///< A hash of their shapes, where those matter.
  bool is_list = false;                    ///< Set where each rank's list has lengths of its own.
  std::size_t components = 1;  ///< The lengths in `tensors` are so many times those of the list.

  [[nodiscard]] std::uint64_t fingerprint() const {
    std::uint64_t hash = stack->hash;
    const auto add = [&hash](std::uint64_t value) {
      hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
      hash ^= hash >> 32;
    };
    for (const std::string_view word : {action, type}) {
      std::uint64_t letters = 0;
      for (const char letter : word) letters = letters * 257 + static_cast<unsigned char>(letter);
      add(letters);
    }
    add(count.value_or(0));
    add(static_cast<std::uint64_t>(root.value_or(0)));
    for (const std::size_t part : counts) add(part);
    for (const std::size_t length : tensors) add(length);
    add(static_cast<std::uint64_t>(slot));
    add(number);
    add(shapes + (is_list ? 1 : 0));
    for (std::size_t d = 0; d < shape.dimensions(); ++d) add(shape.extent(d));
    return scramble(hash);
  }

  [[nodiscard]] __attribute__((cold)) std::string describe() const {
    std::string words{action};
    if (!type.empty()) {
      words += text(" of ", count ? text(*count, " ") : "", type, " values",
                    is_list ? " from a list" : "");
    }
    if (shapes != 0) words += text(" in shapes #", shapes % 1000);
    if (root) words += text(" from rank ", *root);
    if (shape.dimensions() != 0) words += text(" shaped ", detail::describe(shape));
    if (slot != 0) words += text(" in slot ", slot);
    words += text(" (call ", number, ") with ", stack->name);
    const auto list = [&words](const char* lead, std::span<const std::size_t> lengths,
                               std::size_t unit) {
      for (const std::size_t length : lengths)
        words += text(std::exchange(lead, ", "), length / unit);
    };
    list(" in parts of ", counts, 1);
    list(counts.empty() ? " in parts of " : " from tensors of ", tensors, components);
    return words;
  }
};

}  // namespace qcomm::detail
