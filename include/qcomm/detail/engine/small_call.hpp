#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <qcomm/detail/engine/engine.hpp>
#include <qcomm/detail/engine/payload.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <span>

namespace qcomm::detail {

/// A call that needs no exchange but the agreement. Every rank attaches its input to its proposal.
/// Each then repeats, on its own processor, the encodings and merges that all ranks would have made
/// for its output in the pipeline. So the result has the pipeline's bits.
///
/// An attachment is its own length, then in an all-to-all where each rank's part begins, and then
/// the values.
template <class T, class Space>
class SmallCall {
 public:
  SmallCall(Engine& engine, Workspace<Space>& work, const Job& job, const Round<T>& round)
      : engine_{&engine}, work_{&work}, job_{&job}, round_{&round} {}

  /// Attaches the input if the call suits, and returns whether it has. It also gets the memory that
  /// `finish` needs.
  bool attach(const CodecView<T>& codec) const {
    engine_->memory().inputs.reserve(ranks());
    const std::span<const T> input = round_->input;
    const std::size_t bytes = values_start() + round_up(input.size_bytes(), sizeof(Word));
    Link& link = *work_->link;
    const bool up_to = link.exchanges_up_to();
    if (bytes > Fold::room(link.size(), up_to) ||
        !pays_to_attach(link.size(), bytes, codec.max_bytes(input.size()),
                        link.bandwidth_delay_product()))
      return false;
    bool has_trees = true;
    std::size_t longest = 0;
    each_result(codec, [&](const Route& route, Range range) {
      has_trees = has_trees && (is_copy() || route.whole_tree != SIZE_MAX);
      longest = std::max(longest, range.count);
    });
    if (!has_trees || longest * sizeof(T) > attachment_room(link.size())) return false;
    link.reserve((is_copy() ? 1 : ranks()) * stride(codec, longest));
    work_->codec.reserve(codec.scratch_bytes(longest));
    // The first call must not send more than a peer may be able to take.
    if (bytes > Fold::room(link.size(), up_to && engine_->all_receive_up_to)) return false;

    std::byte* const to = engine_->memory().fold.template attach<Proposal>(link, bytes).data();
    write_word(to, 0, bytes);
    for (std::size_t rank = 0; rank < job_->pairs.sent.size(); ++rank)
      write_word(to, 1 + rank, job_->sent.start(static_cast<int>(rank)));
    copy_bytes(std::as_bytes(input), to + values_start());
    return true;
  }

  /// Writes the output, once all ranks have attached their inputs. Returns the codec's bound.
  [[nodiscard]] std::optional<double> finish(const CompressorView<T, Space>& compressor,
                                             const Proposal& proposal) const {
    const Stopwatch stopwatch{engine_->stats.codec_seconds};
    PodVector<std::byte*>& inputs = engine_->memory().inputs;
    inputs.clear();
    for (std::byte* next = engine_->memory().fold.attachments(); inputs.size() < ranks();
         next += read_word(next, 0)) {
      inputs.push_back(next);
    }
    std::optional<double> bound;
    compressor.with_codec(
        work_->space, round_->call, proposal.summary, [&](const CodecView<T>& codec) {
          bound = codec.bound;
          each_result(codec, [&](const Route& route, Range range) {
            is_copy() ? pass_on(compressor, proposal, route, range)
                      : add_up(compressor, proposal, route, range, stride(codec, range.count));
          });
        });
    return bound;
  }

 private:
  using Word = std::uint64_t;

  static Word read_word(const std::byte* from, std::size_t index) {
    Word word = 0;
    std::memcpy(&word, from + index * sizeof word, sizeof word);
    return word;
  }

  static void write_word(std::byte* to, std::size_t index, Word word) {
    std::memcpy(to + index * sizeof word, &word, sizeof word);
  }

  static std::size_t stride(const CodecView<T>& codec, std::size_t count) {
    return round_up<std::size_t>(codec.max_bytes(count), 128);
  }

  [[nodiscard]] std::size_t ranks() const { return static_cast<std::size_t>(engine_->ranks); }
  [[nodiscard]] bool is_copy() const { return round_->call.operation == Operation::copy; }

  [[nodiscard]] std::size_t values_start() const {
    return sizeof(Word) * (1 + job_->pairs.sent.size());
  }

  /// Visits the shards of which this rank gets the result.
  template <class Visit>
  void each_result(const CodecView<T>& codec, const Visit& visit) const {
    const Plan& plan = *round_->plan;
    const Shards shards{round_->input.size(), codec.unit, codec.granule, plan.routes.size(),
                        round_->parts};
    for (std::size_t shard = 0; shard < plan.routes.size(); ++shard) {
      const Route& route = plan.routes[shard];
      if (!route.spreads && !plan.owns(route)) continue;
      if (const Range range = shards.range(shard); range.count != 0) visit(route, range);
    }
  }

  /// A rank's values for a range.
  [[nodiscard]] std::span<T> values_of(int rank, Range range) const {
    std::byte* const attachment = engine_->memory().inputs[static_cast<std::size_t>(rank)];
    const auto own = static_cast<std::size_t>(engine_->rank);
    const std::size_t first =
        job_->pairs.sent.empty() ? range.input : read_word(attachment, 1 + own);
    return {reinterpret_cast<T*>(attachment + values_start()) + first, range.count};
  }

  /// Calls `use` with the codec that `rank` has in this call.
  void as_rank(int rank, const CompressorView<T, Space>& compressor, const Proposal& proposal,
               FunctionRef<void(const CodecView<T>&)> use) const {
    Call call = round_->call;
    call.rank = rank;
    compressor.with_codec(work_->space, call, proposal.summary, use);
  }

  [[nodiscard]] std::span<std::byte> scratch() const {
    return {work_->codec.data(), work_->codec.size()};
  }

  void pass_on(const CompressorView<T, Space>& compressor, const Proposal& proposal,
               const Route& route, Range range) const {
    as_rank(route.owner, compressor, proposal, [&](const CodecView<T>& codec) {
      const Piece piece{range.offset, route.owner, 1, scratch()};
      const std::span message{work_->messages.data(), codec.max_bytes(range.count)};
      static_cast<void>(codec.encode(piece, values_of(route.owner, range), message));
      codec.decode(piece, message, round_->output.subspan(range.output, range.count));
    });
  }

  void add_up(const CompressorView<T, Space>& compressor, const Proposal& proposal,
              const Route& route, Range range, std::size_t stride) const {
    const WholeTrees& trees = round_->plan->trees;
    std::byte* const slots = work_->messages.data();
    for (const WholeTrees::Step& step : trees.steps(route.whole_tree, engine_->ranks)) {
      as_rank(step.rank, compressor, proposal, [&](const CodecView<T>& codec) {
        static_cast<void>(
            codec.merge({.values = values_of(step.rank, range),
                         .offset = range.offset,
                         .sources = trees.sources(route.whole_tree, step),
                         .messages = slots + step.first_slot * stride,
                         .stride = stride,
                         .out = {slots + step.slot * stride, codec.max_bytes(range.count)},
                         .contributors = step.contributors,
                         .seal = step.rank == route.owner,
                         .scratch = scratch()}));
      });
    }
    std::memcpy(round_->output.data() + range.output, values_of(route.owner, range).data(),
                range.count * sizeof(T));
  }

  Engine* engine_;
  Workspace<Space>* work_;
  const Job* job_;
  const Round<T>* round_;
};

}  // namespace qcomm::detail
