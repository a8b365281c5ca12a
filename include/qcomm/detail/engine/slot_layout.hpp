#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm::detail {

/// The element size, shape and lengths of the buffer that a slot's state was made for.
struct SlotLayout {
  struct Tensor {
    std::size_t length = 0;
    std::uint64_t extents = 0;  ///< A hash of a View's extents, or 0 if it has one dimension.

    friend bool operator==(const Tensor&, const Tensor&) = default;
  };

  std::size_t value_bytes = 0;
  Shape shape{};
  PodVector<std::size_t> parts{};  ///< The length of each part that this rank sends.
  PodVector<Tensor> tensors{};     ///< Those of a list that are not empty.
  /// Set for state of format 1, which has the values and the extents of a View in memory's order.
  bool is_in_memory_order = false;
  Shape shape_in_memory{};  ///< What format 1 has as the shape of the same buffer.

  /// Leaves it with no parts and no tensors, and keeps their memory.
  void reset(std::size_t bytes, const Shape& given) {
    value_bytes = bytes;
    shape = shape_in_memory = given;
    parts.clear();
    tensors.clear();
  }

  [[nodiscard]] std::size_t count() const {
    std::size_t total = 0;
    for (const std::size_t part : parts) total += part;
    return total;
  }

  /// Whether an array of state has one element for each value of the input. Such an array, like the
  /// residual of error feedback, holds what later results are owed.
  [[nodiscard]] bool is_owed(std::size_t bytes) const { return bytes == count() * value_bytes; }

  /// Whether state that was made for one of the two fits the other. A plain buffer fits any list of
  /// its length, and a single part, which `load_all` leaves, fits any parts of its length.
  template <class = void>
  [[nodiscard]] bool fits(const SlotLayout& other) const {
    const auto alike = [](const Tensor& a, const Tensor& b) {
      return a.length == b.length && (a.extents == b.extents || a.extents == 0 || b.extents == 0);
    };
    return value_bytes == other.value_bytes &&
           (shape == other.shape || (is_in_memory_order && shape == other.shape_in_memory) ||
            (other.is_in_memory_order && other.shape == shape_in_memory)) &&
           (parts.size() == 1 || other.parts.size() == 1 ? count() == other.count()
                                                         : parts == other.parts) &&
           (tensors.empty() || other.tensors.empty() ||
            std::equal(tensors.begin(), tensors.end(), other.tensors.begin(), other.tensors.end(),
                       alike));
  }

  /// Of a list it names a few tensors, around the first in which it differs from `other`.
  template <class = void>
  [[nodiscard]] std::string describe(const SlotLayout& other) const {
    std::string words;
    for (const std::size_t part : parts) words += text(words.empty() ? "" : " + ", part);
    words = text(words.empty() ? "0" : words, value_bytes == 4 ? " float" : " double", " values",
                 shape.dimensions() == 0 ? "" : " shaped ", detail::describe(shape));
    std::size_t same = 0;
    while (same + 1 < std::min(tensors.size(), other.tensors.size()) &&
           tensors[same] == other.tensors[same])
      ++same;
    const std::size_t first = same < 4 ? 0 : same;
    const std::size_t end = std::min(first + 4, tensors.size());
    for (std::size_t t = first; t < end; ++t) {
      const Tensor& tensor = tensors[t];
      words += t != first   ? ", "
               : first == 0 ? " in tensors of "
                            : text(" in tensors of (", first, " others), ");
      words += text(tensor.length);
      if (t < other.tensors.size() && tensor.length == other.tensors[t].length &&
          tensor != other.tensors[t])
        words += text(" (with extents #", tensor.extents % 1000, ")");
    }
    return end == tensors.size() ? words : words + ", ...";
  }
};

}  // namespace qcomm::detail
