#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <type_traits>
#include <utility>

namespace qcomm::detail {

/// A view of a count for each rank, in any integer type: MPI programs keep them as int. The default
/// has none, which means equal parts.
class Counts {
 public:
  Counts() = default;

  template <class Range>
    requires std::integral<std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>>
  Counts(const Range& range)  // NOLINT(*-explicit-*)
      : data_{std::data(range)},
        size_{std::size(range)},
        read_{&read<std::remove_cvref_t<decltype(*std::data(range))>>} {}

  /// For a list in the call itself, which lasts as long as the call.
  template <std::integral Integer>
  Counts(const std::initializer_list<Integer>& list)
      : data_{list.begin()}, size_{list.size()}, read_{&read<Integer>} {}

  [[nodiscard]] bool is_given() const { return read_ != nullptr; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t operator[](std::size_t rank) const { return read_(data_, rank); }

 private:
  template <class Integer>
  static std::size_t read(const void* data, std::size_t rank) {
    const Integer count = static_cast<const Integer*>(data)[rank];
    if (std::cmp_less(count, 0)) {
      throw InvalidArgument(text("the count for rank ", rank, " is ", count, "; use 0 or more"));
    }
    return static_cast<std::size_t>(count);
  }

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t (*read_)(const void*, std::size_t) = nullptr;
};

}  // namespace qcomm::detail
