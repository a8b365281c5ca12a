#pragma once

#include <memory>
#include <qcomm/core/reducer.hpp>
#include <qcomm/detail/engine/stage.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace qcomm::detail {

template <class R>
concept HasLevels =
    Compressor<decltype(R::within), float> || Compressor<decltype(R::within), double>;

/// A collective's compressor, joined with the one that its reducer has for use within groups.
template <class C, class Within>
struct Leveled {
  static_assert(!StagedCompressor<Within>,
                "Within groups, use a compressor with a codec: adaptors, TopK and LowRank work on "
                "the whole call, and belong in the collective's first argument.");

  static constexpr bool staged = true;
  static constexpr bool runs_on_device = DeviceCompressor<C> && DeviceCompressor<Within>;

  C compressor;
  Within within;
  std::shared_ptr<const Levels> levels;

  [[nodiscard]] std::string describe() const { return compressor.describe(); }
  [[nodiscard]] bool keeps_state() const { return detail::keeps_state(compressor); }

  void validate(const Call& call) const {
    refuse_markers("A second level", compressor);
    refuse_markers("A second level", within);
    Call largest = levels->inner_call(call);
    largest.ranks = levels->most_members;
    largest.depth = Levels::depth_over(largest.ranks);
    detail::validate(within, largest);
    detail::validate(compressor, levels->outer_call(call));
  }

  template <class T, class Space>
  void run(Stage<T, Space>& stage) const {
    Stage<T, Space, Within>{stage, within, *levels}.run(compressor);
  }
};

template <class C, class R, class T>
auto with_levels(C compressor, [[maybe_unused]] const R& reducer,
                 [[maybe_unused]] const T& transport) {
  if constexpr (HasLevels<R>) {
    return Leveled<C, decltype(R::within)>{
        std::move(compressor), reducer.within,
        std::make_shared<Levels>(place(reducer, transport), transport.rank(), transport.size())};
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

template <class C, class R>
constexpr void refuse_allreduce_only() {
  static_assert(!NeedsAllreduce<C>,
                "This compressor has rounds of its own, and works only in Allreduce.");
  static_assert(!HasLevels<R>,
                "Only Allreduce takes a compressor for use within groups: leave `within` out.");
}

}  // namespace qcomm::detail
