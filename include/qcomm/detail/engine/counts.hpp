#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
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
        read_{&read_as<std::remove_cvref_t<decltype(*std::data(range))>>} {}

  /// For a list in the call itself, which lasts as long as the call.
  template <std::integral Integer>
  Counts(const std::initializer_list<Integer>& list)
      : data_{list.begin()}, size_{list.size()}, read_{&read_as<Integer>} {}

  [[nodiscard]] bool is_given() const { return read_ != nullptr; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t operator[](std::size_t rank) const { return read(rank, "count"); }

  /// `noun` names the number in the error for a negative one.
  [[nodiscard]] std::size_t read(std::size_t rank, const char* noun) const {
    return read_(data_, rank, noun);
  }

 private:
  template <class Integer>
  static std::size_t read_as(const void* data, std::size_t rank, const char* noun) {
    const Integer count = static_cast<const Integer*>(data)[rank];
    if (std::cmp_less(count, 0)) {
      throw InvalidArgument(
          text("the ", noun, " for rank ", rank, " is ", count, "; use 0 or more"));
    }
    return static_cast<std::size_t>(count);
  }

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t (*read_)(const void*, std::size_t, const char*) = nullptr;
};

/// The counts of each rank's part of a buffer, and where the parts begin.
class Split {
 public:
  /// Without `counts`, the parts are equal. Throws unless they fill the buffer.
  void assign(const Counts& counts, int ranks, std::size_t length, const char* buffer) {
    const auto size = static_cast<std::size_t>(ranks);
    if (!counts.is_given() && length % size != 0) {
      throw InvalidArgument(text("the ", buffer, "'s ", length, " values do not make ", ranks,
                                 " equal parts; give their counts"));
    }
    if (counts.is_given() && counts.size() != size) {
      throw InvalidArgument(text("the ", buffer, " has ", counts.size(), " counts; give ", ranks));
    }
    counts_.assign(size, length / size);
    for (std::size_t rank = 0; rank < counts.size(); ++rank) counts_[rank] = counts[rank];
    starts_.clear();
    std::size_t total = 0;
    for (const std::size_t count : counts_) {
      if (count > length) {
        throw InvalidArgument(
            text("a count is ", count, ", but the ", buffer, " has ", length, " values"));
      }
      starts_.push_back(total);
      total += count;
    }
    if (total != length) {
      throw InvalidArgument(
          text("the counts add up to ", total, ", but the ", buffer, " has ", length, " values"));
    }
  }

  [[nodiscard]] std::span<const std::size_t> counts() const { return counts_; }
  [[nodiscard]] std::size_t count(int rank) const {
    return counts_[static_cast<std::size_t>(rank)];
  }
  [[nodiscard]] std::size_t start(int rank) const {
    return starts_[static_cast<std::size_t>(rank)];
  }

  void require_own(int rank, std::size_t length, const char* buffer) const {
    if (length != count(rank)) {
      throw InvalidArgument(
          text("the ", buffer, " has ", length, " values, but this rank's part has ", count(rank)));
    }
  }

 private:
  PodVector<std::size_t> counts_;
  PodVector<std::size_t> starts_;
};

}  // namespace qcomm::detail
