#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/frequencies.hpp>
#include <qcomm/detail/codecs/rows/groups.hpp>
#include <qcomm/detail/exec/launcher.hpp>

// From a batch's ids to a request for its distinct rows, and back at the table's owner.

namespace qcomm::detail {

/// An array of 32- or 64-bit integers.
struct IntegerArray {
  const void* data = nullptr;
  std::size_t size = 0;
  bool is_wide = true;
  bool is_signed = true;

  /// A negative one is extended, and so larger than any table.
  QCOMM_INLINE std::uint64_t operator[](int i) const {
    const auto* const bytes = static_cast<const std::byte*>(data);
    if (is_wide) return read_as<std::uint64_t>(bytes + std::ptrdiff_t{8} * i);
    const auto narrow = read_as<std::int32_t>(bytes + std::ptrdiff_t{4} * i);
    return is_signed ? static_cast<std::uint64_t>(narrow) : static_cast<std::uint32_t>(narrow);
  }
};

/// The first unusable entry of a table's arguments.
struct EntryFault {
  enum Kind : int { none, id, offset };

  Kind kind = none;
  int position = 0;
  std::uint64_t value = 0;
};

/// Checks one table's ids and offsets, and makes keys of them. What it writes is safe to use even
/// after a fault.
struct ReadIds {
  static constexpr const char* label = "qcomm::read_ids";
  static constexpr bool is_scalar = true;

  IntegerArray ids;
  IntegerArray offsets;
  std::uint64_t rows;
  std::uint64_t base;
  std::uint64_t* keys;
  std::uint32_t* bag_starts;
  std::uint64_t* bag_of;
  EntryFault* fault;

  [[nodiscard]] std::size_t parts() const { return ids.size + offsets.size == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(static_cast<int>(ids.size),
              [&](int i) QCOMM_LAMBDA { keys[i] = base + lesser(ids[i], rows - 1); });
    const auto bags = static_cast<int>(offsets.size) - 1;
    const auto is_bad_id = [&](int i) QCOMM_LAMBDA { return ids[i] >= rows; };
    const auto is_bad_offset = [&](int i) QCOMM_LAMBDA {
      const bool falls = i == 0 ? offsets[i] != 0 : offsets[i] < offsets[i - 1];
      return falls || offsets[i] > ids.size || (i == bags && offsets[i] != ids.size);
    };
    if (finds(team, EntryFault::id, ids, is_bad_id) ||
        finds(team, EntryFault::offset, offsets, is_bad_offset)) {
      return;
    }
    team.tasks(bags + 1, [&](int bag) QCOMM_LAMBDA {
      bag_starts[bag] = static_cast<std::uint32_t>(offsets[bag]);
      const std::uint64_t end = bag < bags ? offsets[bag + 1] : 0;
      for (std::uint64_t k = offsets[bag]; k < end; ++k)
        bag_of[k] = static_cast<std::uint64_t>(bag);
    });
  }

 private:
  template <class Team, class IsBad>
  [[nodiscard]] QCOMM_INLINE bool finds(const Team& team, EntryFault::Kind kind,
                                        const IntegerArray& array, const IsBad& is_bad) const {
    const int bad =
        team.sum(static_cast<int>(array.size), [&](int i) QCOMM_LAMBDA { return int{is_bad(i)}; });
    if (bad == 0) return false;
    alone(team, [&]() QCOMM_LAMBDA {
      int first = 0;
      while (!is_bad(first)) ++first;
      *fault = {kind, first, array[first]};
    });
    return true;
  }
};

/// A request's words: the gaps between its rising ids; for a huge table their upper halves; and if
/// frequencies matter, how often each id repeats.
struct RequestWords {
  std::uint32_t* words = nullptr;
  int ids = 0;
  bool is_wide = false;
  bool has_counts = false;

  [[nodiscard]] std::size_t count() const {
    return static_cast<std::size_t>(ids) * (1U + (is_wide ? 1 : 0) + (has_counts ? 1 : 0));
  }
  [[nodiscard]] QCOMM_INLINE std::uint32_t* upper() const { return words + (is_wide ? ids : 0); }
  [[nodiscard]] QCOMM_INLINE std::uint32_t* repeats() const { return upper() + ids; }
  [[nodiscard]] std::size_t parts() const { return ids == 0 ? 0 : 1; }
};

struct WriteRequest {
  static constexpr const char* label = "qcomm::request";
  static constexpr bool is_scalar = true;

  RequestWords request;
  Groups groups;
  std::uint64_t base;

  [[nodiscard]] std::size_t parts() const { return request.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(request.ids, [&](int g) QCOMM_LAMBDA {
      const std::uint64_t gap = groups.keys[g] - (g == 0 ? base : groups.keys[g - 1] + 1);
      request.words[g] = static_cast<std::uint32_t>(gap);
      if (request.is_wide) request.upper()[g] = static_cast<std::uint32_t>(gap >> 32);
      if (request.has_counts) request.repeats()[g] = groups.starts[g + 1] - groups.starts[g] - 1;
    });
  }
};

/// Also counts the look-ups.
struct ReadRequest {
  static constexpr const char* label = "qcomm::serve";
  static constexpr bool is_scalar = true;

  RequestWords request;
  std::uint64_t* ids;
  Sketch sketch;
  bool takes_back = false;  ///< Subtracts the look-ups instead.

  [[nodiscard]] std::size_t parts() const { return request.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(request.ids, [&](int g) QCOMM_LAMBDA {
      const std::uint64_t upper = request.is_wide ? request.upper()[g] : 0;
      ids[g] = (upper << 32 | request.words[g]) + (g == 0 ? 0 : 1);
    });
    team.accumulate(ids, request.ids, 1);
    team.tasks(request.has_counts ? request.ids : 0, [&](int g) QCOMM_LAMBDA {
      const std::uint64_t count = request.repeats()[g] + 1;
      sketch.add(ids[g], takes_back ? 0 - count : count);
    });
  }
};

/// Adds `shift` to ids, modulo 2^64: from ids to keys, or back.
struct ShiftIds {
  static constexpr const char* label = "qcomm::shift";
  static constexpr bool is_scalar = true;

  const std::uint64_t* from;
  std::uint64_t* to;
  int count;
  std::uint64_t shift;

  [[nodiscard]] std::size_t parts() const { return count == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(count, [&](int i) QCOMM_LAMBDA { to[i] = from[i] + shift; });
  }
};

}  // namespace qcomm::detail
