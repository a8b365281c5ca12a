#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <span>
#include <string>
#include <string_view>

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
  Arrangement arrangement{};
  Shape shape{};
  std::int64_t slot = 0;
  std::uint64_t number = 0;
  std::optional<int> root{};
  std::span<const std::size_t> counts{};  ///< By rank if they were given, or by tensor.
  std::uint64_t layouts = 0;              ///< A hash of the arrangements of several tensors.

  [[nodiscard]] std::uint64_t fingerprint() const {
    std::uint64_t hash = stack->hash;
    const auto add = [&hash](std::uint64_t value) { hash = hash_combine(hash, value); };
    add(hash_text(action));
    add(hash_text(type));
    add(count.value_or(0));
    add(static_cast<std::uint64_t>(root.value_or(0)));
    for (const std::size_t part : counts) add(part);
    add(static_cast<std::uint64_t>(slot));
    add(number);
    add(layouts);
    for (const std::size_t stride : arrangement.strides) add(stride);
    for (std::size_t d = 0; d < shape.dimensions(); ++d) add(shape.extent(d));
    return hash;
  }

  [[nodiscard]] std::string describe() const {
    std::string words{action};
    if (!type.empty()) {
      words +=
          text(" of ", count ? text(*count, " ") : "", type, " values", arrangement.describe());
    }
    if (layouts != 0) words += text(" in layouts #", layouts % 1000);
    if (root) words += text(" from rank ", *root);
    if (shape.dimensions() != 0) words += text(" shaped ", detail::describe(shape));
    if (slot != 0) words += text(" in slot ", slot);
    words += text(" (call ", number, ") with ", stack->name);
    for (std::size_t r = 0; r < counts.size(); ++r)
      words += text(r == 0 ? " in parts of " : ", ", counts[r]);
    return words;
  }
};

}  // namespace qcomm::detail
