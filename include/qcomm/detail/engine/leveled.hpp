#pragma once

#include <memory>
#include <qcomm/core/reducer.hpp>
#include <qcomm/detail/protocols/levels.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <string>

namespace qcomm::detail {

/// Whether the reducer has a compressor of its own, for use within its groups.
template <class R>
concept HasLevels =
    Compressor<decltype(R::within), float> || Compressor<decltype(R::within), double>;

/// A collective's compressor, joined with the one that its reducer has for use within groups.
template <class C, class Within>
struct Leveled {
  static_assert(!StagedCompressor<Within> || ChosenAtRunTime<Within>,
                "Within groups, use a compressor with a codec: adaptors, TopK and LowRank work on "
                "the whole call, and belong in the collective's first argument.");

  static constexpr bool staged = true;
  static constexpr bool runs_on_device = DeviceCompressor<C> && DeviceCompressor<Within>;

  C compressor;
  Within within;
  std::shared_ptr<const Levels> levels;  ///< Null if a reducer chosen at run time has no levels.

  [[nodiscard]] std::string describe() const { return compressor.describe(); }
  [[nodiscard]] bool keeps_state() const { return detail::keeps_state(compressor); }

  void validate(const Call& call) const {
    if (!levels) return detail::validate(compressor, call);
    if (limits_of(within).is_staged) {
      throw InvalidArgument("within groups, use a compressor with a codec, not " +
                            within.describe());
    }
    refuse_markers("A second level", compressor);
    refuse_markers("A second level", within);
    Call largest = levels->inner_call(call);
    largest.ranks = levels->most_members;
    largest.depth = Levels::depth_over(largest.ranks);
    detail::validate(within, largest);
    detail::validate(compressor, levels->outer_call(call));
  }
};

template <class C>
inline constexpr bool is_leveled = false;

template <class C, class Within>
inline constexpr bool is_leveled<Leveled<C, Within>> = true;

/// The compressor as an allreduce with this reducer holds it.
template <class C, class R, class T>
auto with_levels(C compressor, [[maybe_unused]] const R& reducer,
                 [[maybe_unused]] const T& transport) {
  if constexpr (HasLevels<R>) {
    Leveled<C, decltype(R::within)> both{std::move(compressor), reducer.within, nullptr};
    if constexpr (requires { reducer.has_within; }) {
      if (!reducer.has_within) return both;
    }
    both.levels = make_levels(place(reducer, transport), transport.rank(), transport.size());
    return both;
  } else {
    return compressor;
  }
}

template <class C, class R>
struct WithLevels {
  using Type = C;
};

template <class C, HasLevels R>
struct WithLevels<C, R> {
  using Type = Leveled<C, decltype(R::within)>;
};

/// For the collectives other than `Allreduce`.
template <class R, class C>
void refuse_allreduce_only(const C& compressor) {
  static_assert(!NeedsAllreduce<C>,
                "This compressor has rounds of its own, and works only in Allreduce.");
  static_assert(!HasLevels<R>,
                "Only Allreduce takes a compressor for use within groups: leave `within` out.");
  if (limits_of(compressor).needs_allreduce) {
    throw InvalidArgument(compressor.describe() +
                          " has rounds of its own, and works only in Allreduce");
  }
}

}  // namespace qcomm::detail
