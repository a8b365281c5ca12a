#pragma once

#include <qcomm/any_compressor.hpp>
#include <qcomm/detail/protocols/levels.hpp>
#include <qcomm/reducers/hierarchical.hpp>
#include <qcomm/reducers/ring.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <string>
#include <string_view>

// A reducer chosen at run time. It has the same description and results as the one it names.
namespace qcomm::detail {

struct ChosenReducer {
  enum class Kind { scatter, ring, tree, hierarchical };

  Kind kind = Kind::scatter;
  Tree tree{};
  int group_size = 0;
  AnyCompressor within{};
  bool has_within = false;
  std::shared_ptr<const GroupedSchedule> groups{};  ///< Of a `Hierarchical`, once it is placed.

  /// Calls `use` with the schedule as its own type.
  template <class Use>
  [[nodiscard]] int visit(const Use& use) const {
    if (kind == Kind::hierarchical) return use(*groups);
    if (kind == Kind::tree) return use(tree);
    return kind == Kind::ring ? use(Ring{}) : use(ScatterReduce{});
  }

  template <class = void>
  [[nodiscard]] std::string describe() const;

  template <class = void>
  [[nodiscard]] ChosenReducer place(int ranks, std::span<const int> hosts) const;

  [[nodiscard]] int shards(int ranks, std::size_t count) const {
    return visit([&](const auto& schedule) { return schedule.shards(ranks, count); });
  }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    return visit([&](const auto& schedule) { return schedule.parent(shard, rank); });
  }

  [[nodiscard]] int group(int rank) const { return groups->group(rank); }
};

template <>
struct Symmetry<ChosenReducer> {
  static constexpr bool is_known = true;

  static int model(const ChosenReducer& chosen, Shard shard) {
    return chosen.visit([&]<class R>(const R& held) { return Symmetry<R>::model(held, shard); });
  }

  static int counterpart(const ChosenReducer& chosen, Shard from, int to, int rank) {
    return chosen.visit(
        [&]<class R>(const R& held) { return Symmetry<R>::counterpart(held, from, to, rank); });
  }
};

template <class>
std::string ChosenReducer::describe() const {
  if (has_within) return Hierarchical<AnyCompressor>{group_size, within}.describe();
  if (kind == Kind::hierarchical) return Hierarchical<>{group_size}.describe();
  if (kind == Kind::tree) return tree.describe();
  return kind == Kind::ring ? Ring{}.describe() : ScatterReduce{}.describe();
}

template <class>
ChosenReducer ChosenReducer::place(int ranks, std::span<const int> hosts) const {
  ChosenReducer placed = *this;
  if (kind == Kind::hierarchical) {
    placed.groups =
        std::make_shared<GroupedSchedule>(Hierarchical<>{group_size}.place(ranks, hosts));
  }
  return placed;
}

struct ChosenStack {
  AnyCompressor compressor;
  ChosenReducer reducer;
};

class ReducerTerm : Term {
 public:
  explicit ReducerTerm(std::string_view words) : Term{words} {}

  template <class = void>
  ChosenReducer reducer() {
    using Kind = ChosenReducer::Kind;
    ChosenReducer made;
    if (is("ring")) {
      made.kind = Kind::ring;
    } else if (is("tree")) {
      made.kind = Kind::tree;
      read("halving_from", made.tree.halving_from);
    } else if (is("hierarchical")) {
      made.kind = Kind::hierarchical;
      read("group_size", made.group_size);
      const auto within = take("within");
      made.has_within = within.has_value();
      if (within) made.within = Parser<AnyCompressor>::read_stack(*within);
    } else if (is("deadline", "gossip") || is("semiasync")) {
      throw InvalidArgument(text(name(),
                                 " has calls of its own, so give it as a type: "
                                 "Allreduce{AnyCompressor{...}, reducer, transport}"));
    } else if (!is("scatter", "scatterreduce")) {
      throw Parser<AnyCompressor>::unknown(name());
    }
    finish();
    return made;
  }
};

/// Reads `COMPRESSOR[/REDUCER]`, or an allreduce's `describe()`. That has bars in place of the
/// slash, and goes on with the transport and the backend, which are no part of a stack.
template <class = void>
ChosenStack parse_stack(std::string_view given) try {
  const std::string words = without_case_or_spaces(given);
  const char separator = words.find('|') != std::string::npos ? '|' : '/';
  std::optional<std::string_view> rest = words;
  ChosenStack stack{Parser<AnyCompressor>::read_stack(take_until(separator, rest)), {}};
  if (rest) stack.reducer = ReducerTerm{take_until(separator, rest)}.reducer();
  if (rest && separator == '/') throw Parser<AnyCompressor>::unknown(*rest);
  return stack;
} catch (const InvalidArgument& error) {
  throw InvalidArgument(text("in the stack \"", given.substr(0, 400), "\", ", error.what()));
}

#ifdef QCOMM_COMPILED
QCOMM_CHOSEN_REDUCER(extern template)
#endif

}  // namespace qcomm::detail
