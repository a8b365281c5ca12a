// Makes MPI's calls with qcomm's collectives.

#include "takeover.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <span>
#include <vector>

#include "session.hpp"

namespace qcomm::run {
namespace {

/// The collectives of one communicator. Each is constructed by its first call.
class Collectives {
 public:
  // MPI lets a rank wait for as long as it takes.
  explicit Collectives(MPI_Comm comm) : transport_{comm, {.timeout = std::chrono::years{1}}} {}

  void prepare(Kind kind, const std::string& stack) {
    if (std::exchange(is_prepared_[kind], true)) return;
    const AnyCompressor compressor = detail::parse_stack(stack).compressor;
    const auto make = []<class C>(std::unique_ptr<C>& held, const auto&... arguments) {
      held = std::make_unique<C>(arguments...);
    };
    if (kind == allreduce) make(allreduce_, stack, transport_);
    if (kind == reduce_scatter) make(scatter_, compressor, ScatterReduce{}, transport_);
    if (kind == allgather) make(gather_, compressor, ScatterReduce{}, transport_);
    if (kind == bcast) make(broadcast_, compressor, Tree{}, transport_);
    if (kind == alltoall) make(all_to_all_, compressor, transport_);
  }

  /// The call's kind must have been prepared.
  template <class V>
  Taken run(const Arguments& call) {
    const std::span<const V> input = whole<V>(call.input);
    const std::span<V> output = whole<V>(call.output);
    if (call.kind == allreduce)
      return measure(*allreduce_, [&] { return allreduce_->sum(input, output); });
    if (call.kind == reduce_scatter)
      return measure(*scatter_, [&] { return scatter(input, output, call); });
    if (call.kind == allgather)
      return measure(*gather_, [&] { return gather(input, output, call.output); });
    if (call.kind == bcast)
      return measure(*broadcast_, [&] { return broadcast_->broadcast(output, call.root); });
    return measure(*all_to_all_, [&] {
      return all_to_all_->exchange(input, counts(call.input), displacements(call.input), output,
                                   counts(call.output), displacements(call.output));
    });
  }

 private:
  template <class Collective, class Call>
  static Taken measure(const Collective& collective, const Call& call) {
    const Stats before = collective.stats();
    const Outcome outcome = call();
    const Stats after = collective.stats();
    return {static_cast<double>(after.raw_bytes - before.raw_bytes),
            static_cast<double>(after.wire_bytes - before.wire_bytes), outcome.bound};
  }

  static bool lie_side_by_side(const Parts& parts) {
    std::int64_t next = 0;
    for (std::size_t rank = 0; rank < parts.displacements.size(); next += parts.counts[rank++]) {
      if (parts.counts[rank] != 0 && parts.displacements[rank] != next) return false;
    }
    return true;
  }

  static detail::Counts counts(const Parts& parts) {
    return parts.counts.empty() ? detail::Counts{} : detail::Counts{parts.counts};
  }

  static detail::Counts displacements(const Parts& parts) {
    return lie_side_by_side(parts) ? detail::Counts{} : detail::Counts{parts.displacements};
  }

  /// The buffer up to the end of its last part.
  template <class V>
  static std::span<V> whole(const Parts& parts) {
    std::size_t end = parts.displacements.empty() ? parts.values.count : 0;
    for (std::size_t rank = 0; rank < parts.displacements.size(); ++rank) {
      if (parts.counts[rank] != 0)
        end =
            std::max(end, static_cast<std::size_t>(parts.displacements[rank] + parts.counts[rank]));
    }
    return {static_cast<V*>(const_cast<void*>(parts.values.data)), end};
  }

  template <class V>
  std::span<V> spare(std::size_t count) {
    spare_.resize(count * sizeof(V));
    return {reinterpret_cast<V*>(spare_.data()), count};
  }

  /// In place, MPI puts a rank's part at the start of the buffer, where qcomm cannot write it.
  template <class V>
  Outcome scatter(std::span<const V> input, std::span<V> output, const Arguments& call) {
    const std::span<V> part = input.data() == output.data() ? spare<V>(output.size()) : output;
    const Outcome outcome = scatter_->sum(input, part, counts(call.input));
    if (part.data() != output.data()) std::ranges::copy(part, output.begin());
    return outcome;
  }

  template <class V>
  Outcome gather(std::span<const V> input, std::span<V> output, const Parts& parts) {
    const bool is_direct = lie_side_by_side(parts);
    const std::span<V> joined = is_direct ? output : spare<V>(parts.values.count);
    const Outcome outcome = gather_->gather(input, joined, counts(parts));
    const V* next = joined.data();
    for (std::size_t rank = 0; !is_direct && rank < parts.counts.size();
         next += parts.counts[rank++]) {
      if (parts.counts[rank] != 0)
        std::copy_n(next, parts.counts[rank], output.data() + parts.displacements[rank]);
    }
    return outcome;
  }

  MpiTransport transport_;
  std::unique_ptr<AnyAllreduce<MpiTransport>> allreduce_;
  std::unique_ptr<ReduceScatter<AnyCompressor, ScatterReduce, MpiTransport>> scatter_;
  std::unique_ptr<AllGather<AnyCompressor, ScatterReduce, MpiTransport>> gather_;
  std::unique_ptr<Broadcast<AnyCompressor, Tree, MpiTransport>> broadcast_;
  std::unique_ptr<AllToAll<AnyCompressor, MpiTransport>> all_to_all_;
  std::array<bool, replaceable_kinds> is_prepared_{};
  std::vector<std::byte> spare_;
};

std::atomic<bool> has_ended = false;

/// What is kept for a communicator. It is an attribute, so MPI deletes it with the communicator,
/// and copies none to its duplicates.
class Attribute {
 public:
  static Attribute& of(MPI_Comm comm) {
    static const int key = [] {
      const auto forget = [](MPI_Comm /*comm*/, int /*key*/, void* attribute, void* /*state*/) {
        const Inside inside;
        if (!has_ended) delete static_cast<Attribute*>(attribute);
        return MPI_SUCCESS;
      };
      int made = MPI_KEYVAL_INVALID;
      PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &made, nullptr);
      return made;
    }();
    void* attribute = nullptr;
    int is_found = 0;
    PMPI_Comm_get_attr(comm, key, static_cast<void*>(&attribute), &is_found);
    if (is_found == 0) PMPI_Comm_set_attr(comm, key, attribute = new Attribute{comm});
    return *static_cast<Attribute*>(attribute);
  }

  /// Whether all its ranks were started together. Others may not run under qcomm-run.
  [[nodiscard]] bool is_within_world() const { return is_within_world_; }

  /// The first use is collective.
  Collectives& collectives() {
    if (!collectives_) collectives_ = std::make_unique<Collectives>(comm_);
    return *collectives_;
  }

 private:
  explicit Attribute(MPI_Comm comm) : comm_{comm} {
    std::array<MPI_Group, 3> groups{};
    auto& [own, world, shared] = groups;
    PMPI_Comm_group(comm, &own);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_intersection(own, world, &shared);
    int likeness = MPI_UNEQUAL;
    PMPI_Group_compare(own, shared, &likeness);
    is_within_world_ = likeness != MPI_UNEQUAL;
    for (MPI_Group& group : groups) PMPI_Group_free(&group);
  }

  MPI_Comm comm_;
  bool is_within_world_ = false;
  std::unique_ptr<Collectives> collectives_;
};

bool is_usable(const Parts& parts, bool is_written) {
  if (parts.values.type == Type::other) return false;
  std::int64_t first = 0;  // Of some part that is not empty.
  for (std::size_t rank = 0; rank < parts.counts.size(); ++rank) {
    const std::int64_t displacement = parts.displacements.empty() ? 0 : parts.displacements[rank];
    if (parts.counts[rank] < 0 || (parts.counts[rank] > 0 && displacement < 0)) return false;
    if (parts.counts[rank] > 0) first = displacement;
  }
  if (parts.values.count == 0) return true;
  const auto size = static_cast<std::ptrdiff_t>(parts.values.bytes / parts.values.count);
  return is_host_memory(static_cast<const std::byte*>(parts.values.data) + first * size,
                        is_written);
}

bool kokkos_runs() {
  try {
    detail::require_kokkos();
    return true;
  } catch (const Error&) {
    return false;  // The program has ended it.
  }
}

/// MPI lets ranks describe the same values with different types, and give an `MPI_Alltoallv` any
/// sizes. So they vote, unless the arguments that must be the same on all of them say no.
bool all_agree(const Arguments& call, int ranks, std::size_t min_bytes) {
  const Type type = call.output.values.type;
  const std::size_t bytes = std::max(call.input.values.bytes, call.output.values.bytes);
  const bool is_large = bytes >= min_bytes && bytes != 0;
  const bool sizes_may_differ = call.kind == Kind::alltoall && !call.output.counts.empty();
  if (!call.is_allowed || (adds(call.kind) && type == Type::other) ||
      (!is_large && !sizes_may_differ))
    return false;
  if (!Attribute::of(call.comm).is_within_world()) return false;
  const bool can = call.input.values.type == type && call.root >= 0 && call.root < ranks &&
                   is_usable(call.input, false) && is_usable(call.output, call.kind == Kind::bcast);
  std::array votes{can ? 0 : 1, static_cast<int>(type), -static_cast<int>(type), is_large ? 1 : 0};
  if (can && !kokkos_runs()) votes[0] = 1;
  MPI_Allreduce(MPI_IN_PLACE, votes.data(), static_cast<int>(votes.size()), MPI_INT, MPI_MAX,
                call.comm);
  return votes[0] == 0 && votes[1] == -votes[2] && votes[3] == 1;
}

}  // namespace

std::optional<Taken> take_over(const Arguments& call, const Settings& settings) {
  const std::string& stack = settings.stacks[call.kind];
  int ranks = 0;
  PMPI_Comm_size(call.comm, &ranks);
  if (stack.empty() || ranks == 1 || !all_agree(call, ranks, settings.min_bytes))
    return std::nullopt;
  Collectives& collectives = Attribute::of(call.comm).collectives();
  collectives.prepare(call.kind, stack);
  Taken taken;
  with_type(call.output.values.type,
            [&]<class V>(V* /*type*/) { taken = collectives.run<V>(call); });
  return taken;
}

void check_stacks(const Settings& settings) {
  for (std::size_t kind = 0; kind < replaceable_kinds; ++kind) {
    if (!settings.stacks[kind].empty())
      Attribute::of(MPI_COMM_WORLD)
          .collectives()
          .prepare(static_cast<Kind>(kind), settings.stacks[kind]);
  }
}

void end_takeovers() { has_ended = true; }

}  // namespace qcomm::run
