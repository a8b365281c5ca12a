#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <qcomm/collectives/tables.hpp>
#include <qcomm/core/options.hpp>
#include <qcomm/detail/embedding/resume.hpp>
#include <qcomm/detail/embedding/table_exchange.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

/// The all-to-all exchanges of a recommendation model, for embedding tables that each lie on one
/// rank: rows go forward, and gradients backward. Each distinct row goes once to each rank that
/// uses it, and a rank's own tables arrive exactly. Every rank must make the same calls in the same
/// order, with one element type and one execution space.
///
/// Calls throw what those of `Allreduce` throw. A bad argument on any rank throws `InvalidArgument`
/// on all, names its table, and changes no buffer. So does a rank's lack of memory.
template <class T, class Instance = detail::FollowBuffer>
class EmbeddingExchange : detail::TableExchange<T, Instance> {
  using Base = detail::TableExchange<T, Instance>;

  static_assert(Transport<T>,
                "An EmbeddingExchange takes tables, two FrequencyAware settings and a transport.");

 public:
  /// Frequencies are tracked with the `counters` and `half_life` of `forward`. It throws
  /// `InvalidArgument` for unusable tables or settings. Sends nothing.
  EmbeddingExchange(std::vector<Table> tables, const FrequencyAware& forward,
                    const FrequencyAware& backward, T transport, Instance instance = {})
      : Base{std::move(tables), forward, backward, std::move(transport), std::move(instance)} {}

  /// Looks up each rank's ids, and fills the outputs. `lookups` is a vector, array or span with a
  /// `Lookup` for each table. Rows are rounded to nearest. Each call counts as one step for
  /// `FrequencyAware::tighten_steps` and `FrequencyAware::half_life`.
  template <class Lookups>
  void forward(const Lookups& lookups, const CallOptions& options = {}) {
    this->take_turn([&] {
      this->run_forward(std::span<const std::ranges::range_value_t<Lookups>>{lookups}, options);
    });
  }

  /// Takes the gradient of each table's output in the slot's latest `forward`: a range of vectors,
  /// spans or Views. They are added by id, rounded without bias, and added again by the owners.
  /// Returns a `RowGradients` for each table, which is empty unless this rank owns it, and lasts
  /// until the slot's next `backward` or `reset`. Once eight other slots have had a `backward`
  /// after it, a `forward` in a new slot may take over the slot's memory.
  template <class Gradients>
  [[nodiscard]] auto backward(const Gradients& gradients, const CallOptions& options = {}) {
    using X = std::remove_reference_t<std::ranges::range_reference_t<const Gradients>>;
    static_assert(
        detail::LastingBuffer<std::ranges::range_reference_t<const Gradients>>,
        "backward takes a range of vectors, spans or Views that outlive the loop over it.");
    using Space = detail::SpaceFor<Instance, typename detail::BufferTraits<X>::Space>;
    std::span<const RowGradients<detail::ValueOf<X>>> results;
    this->take_turn([&] {
      results = this->template run_backward<detail::ValueOf<X>, Space>(gradients, options);
    });
    return results;
  }

  using Base::describe;
  using Base::flush;

  /// Checks the factor as `Allreduce::rescale` does. An exchange has no residuals to multiply.
  using Base::rescale;

  /// Frees the slot's batch and its results. Call it on every rank for a `forward` that gets no
  /// `backward`, unless its slot is used again. It sends nothing.
  void reset(detail::Slot slot = {}) {
    if (state().memory && Kokkos::is_initialized()) state().memory->reset(slot);
  }

  /// Flushes, and frees the scratch memory. Later calls throw `Error`. The destructor does not need
  /// it.
  void close() {
    Base::close();
    if (!state().memory) return;
    state().history.park();
    state().memory.reset();
  }

  /// Returns this rank's frequencies and counts of calls, as `Allreduce::save` does. A batch that
  /// awaits its `backward` is not part of them.
  [[nodiscard]] std::vector<std::byte> save() const {
    detail::SavedState saved{saved_name(), static_cast<std::uint64_t>(this->rank()),
                             static_cast<std::uint64_t>(this->ranks()), this->core().number};
    saved.slots[0].layout.parts.push_back(state().steps);
    return state().history.save(std::move(saved));
  }

  /// Takes what `save` returned, as `Allreduce::load` does, and throws what that throws. The
  /// present state is then kept. Any setting but `counters` may have changed.
  template <class Saved>
  void load(const Saved& bytes) {
    const auto saved = detail::SavedState::read(detail::host_bytes(bytes));
    const detail::SavedTables old{saved, saved_name(), state().tables};
    saved.require_rank(this->rank(), this->ranks());
    if (!old.has_same_owners()) {
      throw InvalidArgument(detail::text(saved.of_other_stack(saved_name()).what(),
                                         "; for other owners, give all ranks' states to load_all"));
    }
    resume(old, {&saved, 1});
  }

  /// Takes a range of what every rank of a run saved at one step, as `Allreduce::load_all` does,
  /// and throws what that throws. The number of ranks and the tables' owners may have changed: each
  /// table's frequencies go to its new owner.
  template <class States>
  void load_all(const States& states) {
    detail::PodVector<std::span<const std::byte>> all;
    for (const auto& bytes : states) all.push_back(detail::host_bytes(bytes));
    const std::vector<detail::SavedState> saved = detail::read_all_ranks(all);
    resume({saved.front(), saved_name(), state().tables}, saved);
  }

  /// Returns what this rank has sent and spent so far, and the memory that it holds.
  [[nodiscard]] Stats stats() const {
    Stats stats = Base::stats();
    if (!this->is_moved_from() && state().memory)
      stats.scratch_bytes += state().memory->bytes() + state().history.bytes();
    return stats;
  }

  /// Returns what this rank has sent for one table. It throws `InvalidArgument` if there is no such
  /// table.
  [[nodiscard]] TableStats table_stats(std::size_t table) const {
    if (table >= state().table_stats.size()) {
      throw InvalidArgument(
          detail::text("there is no table ", table, " of ", state().table_stats.size()));
    }
    return state().table_stats[table];
  }

 private:
  using Base::state;

  [[nodiscard]] std::string saved_name() const {
    return detail::with_tables(this->core().stack.name, state().tables);
  }

  void resume(const detail::SavedTables& old, std::span<const detail::SavedState> states) {
    old.load(states, this->counters(), state().history);
    this->core().number = states.front().calls;
    state().steps = old.steps();
  }
};

}  // namespace qcomm
