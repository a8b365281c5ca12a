#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <qcomm/core/error.hpp>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <vector>

// All that planning asks of the ranks, whatever the transport and the backend. Every member that
// communicates is collective.

namespace qcomm::detail {

/// The cost of one call on this rank, and the error bound that it reported.
struct Measurement {
  double seconds = 0;
  double codec_seconds = 0;
  double wire_bytes = 0;
  std::optional<double> bound{};
};

/// Runs stacks on parts of one buffer.
template <class Value>
class Trials {
 public:
  virtual void reserve(std::size_t count) = 0;
  virtual void write(std::size_t offset, std::span<const Value> from) = 0;
  virtual void read(std::span<Value> to) = 0;
  virtual void use(const std::string& stack) = 0;

  /// Makes a call on each of some consecutive parts of `count` values, back to back.
  virtual Measurement run(std::size_t offset, std::size_t count, std::size_t calls,
                          const Shape& shape) = 0;

 protected:
  ~Trials() = default;
};

/// Gives all ranks the same numbers, so that they take the same decisions.
class RankGroup {
 public:
  RankGroup(int own_rank, int all_ranks) : rank{own_rank}, ranks{all_ranks} {}

  /// Returns the numbers of all ranks, in rank order.
  std::vector<double> gather(std::span<const double> own) {
    std::vector<double> all(own.size() * static_cast<std::size_t>(ranks));
    std::ranges::copy(own, all.begin() + rank * std::ssize(own));
    add_up(all);
    return all;
  }

  double largest(double own) { return std::ranges::max(gather({&own, 1})); }

  double mean(double own) {
    add_up({&own, 1});
    return own / ranks;
  }

  /// Returns the lowest rank whose string is not empty, and that string.
  std::optional<std::pair<int, std::string>> first_words(const std::string& own) {
    const auto size = static_cast<double>(own.size());
    const std::vector<double> sizes = gather({&size, 1});
    const auto first = std::ranges::find_if(sizes, [](double each) { return each != 0; });
    if (first == sizes.end()) return std::nullopt;
    std::vector<double> letters(static_cast<std::size_t>(*first));
    if (first - sizes.begin() == rank) std::ranges::copy(own, letters.begin());
    add_up(letters);
    std::string words;
    for (const double letter : letters) words += static_cast<char>(letter);
    return std::pair{static_cast<int>(first - sizes.begin()), words};
  }

  /// Throws on every rank if any has a fault.
  template <class Kind = InvalidArgument>
  void refuse(const std::string& fault) {
    if (const auto first = first_words(fault))
      throw Kind{text("rank ", first->first, ": ", first->second)};
  }

  void require_same(const std::string& request) {
    const std::string first = first_words(request).value_or(std::pair{0, ""}).second;
    refuse<Mismatch>(request == first ? ""
                                      : text("it asks for ", request, ", and rank 0 for ", first));
  }

  const int rank;
  const int ranks;

 protected:
  ~RankGroup() = default;

 private:
  virtual void add_up(std::span<double> numbers) = 0;
};

}  // namespace qcomm::detail
