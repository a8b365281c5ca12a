#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/collectives/detail/buffer.hpp>
#include <qcomm/core/detail/arithmetic.hpp>
#include <qcomm/core/shape.hpp>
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
  std::string_view type{};  ///< Empty for a call without a buffer.
  std::size_t count = 0;
  Arrangement arrangement{};
  Shape shape{};
  std::int64_t slot = 0;
  std::uint64_t number = 0;

  [[nodiscard]] std::uint64_t fingerprint() const {
    std::uint64_t hash = stack->hash;
    const auto add = [&hash](std::uint64_t value) { hash = hash_combine(hash, value); };
    add(hash_text(action));
    add(hash_text(type));
    add(count);
    add(static_cast<std::uint64_t>(slot));
    add(number);
    for (const std::size_t stride : arrangement.strides) add(stride);
    for (std::size_t d = 0; d < shape.dimensions(); ++d) add(shape.extent(d));
    return hash;
  }

  [[nodiscard]] std::string describe() const {
    std::string words{action};
    if (!type.empty()) words += text(" of ", count, " ", type, " values", arrangement.describe());
    if (shape.dimensions() != 0) words += text(" shaped ", detail::describe(shape));
    if (slot != 0) words += text(" in slot ", slot);
    return text(words, " (call ", number, ") with ", stack->name);
  }
};

}  // namespace qcomm::detail
