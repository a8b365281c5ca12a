#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <qcomm/detail/engine/call.hpp>
#include <qcomm/detail/engine/padded_list.hpp>
#include <qcomm/detail/engine/segments.hpp>
#include <qcomm/detail/engine/stage.hpp>
#include <qcomm/detail/engine/staged_payload.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <qcomm/detail/protocols/levels.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <span>

namespace qcomm::detail {

/// Runs a call's rounds through the pipeline, if its compressor is staged or its input is a list.
template <class T, class Space>
class PipelineExchange final : public Exchange<T, Space> {
  using Base = Exchange<T, Space>;
  using typename Base::Map;
  using typename Base::View;

 public:
  PipelineExchange(PipelineCall<T, Space>& agreed, const Proposal& proposal, SlotState* slot)
      : Base{agreed.work.launcher, agreed.whole.call, slot}, agreed_{&agreed}, proposal_{proposal} {
    Round<T>& whole = agreed.whole;
    this->shape = agreed.staged_shape();
    this->limit = agreed.job.limit();
    this->output = whole.output;
    // Adaptors change the inputs, so they get the output buffer, or else a copy.
    if (whole.parts.empty()) {
      whole.own = {whole.input.size()};
      agreed.place_own(whole);
      whole.input = whole.output;
    }
    const bool in_place =
        whole.input.data() == whole.output.data() && whole.input.size() == whole.output.size();
    const std::span<T> given{const_cast<T*>(whole.input.data()), whole.input.size()};
    whole.input = this->input = in_place || agreed.job.is_on_copy ? given : this->copy_of(given);
    list_parts();
    if (agreed.job.by_tensor) list_segments();
  }

  double round_seconds = 0;

 private:
  void list_parts() {
    const Round<T>& whole = agreed_->whole;
    if (whole.parts.empty()) return this->set_whole(this->input, this->output);
    const auto from = this->launcher->template list<std::span<T>>(whole.parts.size());
    const auto to = this->launcher->template list<std::span<T>>(whole.parts.size());
    std::size_t sent = 0;
    std::size_t received = 0;
    for (std::size_t r = 0; r < whole.parts.size(); ++r) {
      const Route& route = whole.plan->routes[r];
      const Part& part = whole.parts[r];
      if (route.merges) from[sent++] = this->input.subspan(part.input, part.count);
      if (route.spreads || whole.plan->owns(route)) {
        to[received++] = this->output.subspan(part.output, part.count);
      }
    }
    this->inputs = from.first(sent);
    this->outputs = to.first(received);
  }

  void list_segments() {
    const Job& job = agreed_->job;

    const bool are_own = job.signature.is_list && job.operation == Operation::copy;
    tensors_ = are_own ? proposal_.tensors : job.input.lengths.size();
    if (tensors_ < 2 && !job.parts.empty()) return;
    if (job.parts.empty()) {
      this->segments = segments_of(*this->launcher, job.input.lengths);
      this->listed = job.input.tensors;
      return;
    }
    const SegmentTable<Space> table{*this->launcher, job, tensors_};
    if (are_own && proposal_.is_cold) agreed_->allocate_on_all([] {});
    if (are_own) agreed_->use_link([&] { table.exchange(agreed_->link); });
    this->segments = table.segments();
  }

  /// The blocks within which the values of a list affect each other's errors.
  /// It is 0 if they do so beyond such blocks, as through a norm.
  [[nodiscard]] std::size_t block_of(const View& compressor) const {
    std::size_t block = 0;
    compressor.with_codec(agreed_->work.space, this->call, compressor.table->empty_summary(),
                          [&](const CodecView<T>& codec) {
                            const bool has_blocks = codec.fixed_rate && !compressor.summarizes();
                            block = codec.elementwise ? 1 : has_blocks ? codec.block_length : 0;
                          });
    return block;
  }

  /// Keeps the tensors of a list apart: by padding if that is enough, and else in rounds of their
  /// own.
  std::optional<double> send(const View& compressor) override {
    Round<T> round = agreed_->whole;
    if (!this->errors.empty()) round.errors = this->error.data();
    std::size_t block = tensors_ < 2 ? 1 : block_of(compressor);
    if (tensors_ >= 2 && agreed_->binding.levels != nullptr) {
      block = std::lcm(block, block_of(agreed_->binding.within));
      // Blocks begin anew in each part, so padding helps only if the parts hold whole blocks.
      if (block != 0 && Levels::grain % block != 0) block = 0;
    }
    if (block == 0) return send_each_tensor(compressor, round);
    if (!needs_padding(this->segments, block)) return send_round(compressor, round, round.input);

    agreed_->place_own(round);
    const PaddedList<T, Space> padded{*this->launcher, this->segments, block, round.input,
                                      round.errors != nullptr};
    const std::span<Part> parts = this->launcher->template list<Part>(round.parts.size());
    std::copy(round.parts.begin(), round.parts.end(), parts.begin());
    if (!parts.empty()) padded.place(parts);
    round = {round.call, round.plan, padded.values, padded.values, parts, {}, padded.errors};
    const std::optional<double> bound = send_round(compressor, round, round.input);
    padded.deliver(this->output, this->error);
    return bound;
  }

  /// Round t has what each part holds of tensor t. The bound is the largest of the rounds'.
  std::optional<double> send_each_tensor(const View& compressor, const Round<T>& whole) {
    agreed_->place_own(whole);
    const std::span<const std::size_t> lengths = agreed_->job.input.lengths;
    const std::span<Part> parts = this->launcher->template list<Part>(whole.parts.size());
    const auto next =
        this->launcher->template list<std::size_t>(parts.size());  // Of each part's segments.
    for (std::size_t s = this->segments.size(); s-- != 0 && !parts.empty();)
      next[this->segments[s].part] = s;
    std::optional<double> largest;
    for (std::size_t t = 0, at = 0; t < tensors_; ++t) {
      const std::size_t length = t < lengths.size() && agreed_->job.has_input ? lengths[t] : 0;
      const std::span<T> own = this->input.subspan(std::exchange(at, at + length), length);
      Round<T> round = whole;
      round.own = {};
      round.parts = parts;
      if (parts.empty()) {
        round.input = round.output = own;
        if (round.errors != nullptr) round.errors += own.data() - this->input.data();
      }
      for (std::size_t p = 0; p < parts.size(); ++p) {
        parts[p] = Part{.label = whole.parts[p].label};
        if (next[p] == this->segments.size()) continue;
        const Segment& segment = this->segments[next[p]];
        if (segment.part != p || segment.tensor != t) continue;
        parts[p] = {segment.count, segment.input, segment.output, whole.parts[p].label};
        ++next[p];
      }
      largest = std::max(largest, send_round(compressor, round, own));
    }
    return largest;
  }

  /// The compressor's summary is that of the values in `summarized`.
  std::optional<double> send_round(const View& compressor, const Round<T>& round,
                                   std::span<const T> summarized) {
    if (agreed_->binding.levels == nullptr) return run_round(compressor, round, summarized);
    run_levels(compressor, round);
    return std::nullopt;
  }

  /// Where it can, it maps each chunk just before it is sent, so that this overlaps the transfers.
  void run_between(std::size_t block, Map before, const View& stack, Map after) override {
    bool can_filter = !stack.is_staged() && !stack.summarizes() &&
                      agreed_->binding.levels == nullptr && tensors_ < 2;
    if (can_filter) {
      stack.with_codec(agreed_->work.space, this->call, {}, [&](const CodecView<T>& codec) {
        can_filter = codec.unit != 0 && (block % codec.unit == 0 || codec.unit % block == 0);
      });
    }
    if (!can_filter) return Base::run_between(block, before, stack, after);

    const Filter<T> filter{block, before, after};
    for (const std::span<T> part : this->errors) before(part);
    agreed_->whole.filter = &filter;
    send(stack);
    agreed_->whole.filter = nullptr;
    for (const std::span<T> part : this->errors) after(part);
  }

  /// Where each rank has a result of its own, one that is unusable makes all of them so. Else the
  /// other ranks would keep the errors of a step that the program skips.
  void agree_on_limit() override {
    const Job& job = agreed_->job;
    if (job.is_whole || (job.operation == Operation::copy && job.pairs.sent.empty())) return;
    Workspace<Space>& work = agreed_->work;
    Proposal proposal;
    const Norms norms =
        measure_norms(work.space, std::span<const T>{this->output}, false, work.summary_scratch());
    if (!(norms.largest < this->limit)) proposal.summary[0] = std::byte{1};
    agreed_->use_link([&] {
      proposal = agreed_->engine.merge_or_refuse(
          agreed_->link, job.signature, {}, proposal,
          [](SummaryBytes& into, const SummaryBytes& from) { into[0] |= from[0]; });
    });
    if (proposal.summary[0] != std::byte{}) this->limit = 0;
  }

  [[nodiscard]] bool has_further_rounds() const override { return agreed_->whole.parts.empty(); }

  void allreduce(const View& compressor, std::span<T> values) override {
    if (!has_further_rounds()) return Base::allreduce(compressor, values);
    if (compressor.is_staged())
      throw InvalidArgument("a further round takes a compressor with a codec");
    Round<T> round{
        .call = this->call, .plan = agreed_->whole.plan, .input = values, .output = values};
    round.call.shape = {};
    run_round(compressor, round, values);
  }

  /// The ranks exchange proposals again only if the compressor needs that.
  std::optional<double> run_round(const View& compressor, Round<T> round,
                                  std::span<const T> summarized) {
    round.call.number ^= rounds_++ << 48;  // Each round has random draws of its own.
    const Stopwatch stopwatch{round_seconds};
    Proposal proposal = proposal_;
    if (compressor.summarizes() || compressor.table->sum_natively != nullptr) {
      Round<T> proposed = round;
      proposed.input = summarized;
      agreed_->propose_for(compressor, proposed, proposal, false);
      agreed_->use_link([&] {
        proposal =
            agreed_->engine.merge_or_refuse(agreed_->link, agreed_->job.signature, {}, proposal,
                                            [&](SummaryBytes& into, const SummaryBytes& from) {
                                              compressor.merge_summaries(into, from);
                                            });
      });
    }
    const std::optional<double> bound =
        agreed_->template run_round<StagedPayload<T, Space>>(compressor, round, proposal);
    agreed_->link.complete();
    return bound;
  }

  /// Reduces each group with the reducer's compressor, and the groups' results with this one.
  void run_levels(const View& compressor, Round<T> round) {
    const Levels& levels = *agreed_->binding.levels;
    if (levels.groups == 1) {
      run_round(agreed_->binding.within, round, round.input);
      return;
    }
    const auto parts = this->launcher->template list<Part>(levels.inner.routes.size());
    Levels::cut(round.output.size(), parts);
    round.parts = parts;
    round.is_level = true;
    round.plan = &levels.inner;
    round.call = levels.inner_call(round.call);
    run_round(agreed_->binding.within, round, round.input);

    // The overall mean weights each group's mean by the group's size. The weights are at most 1, so
    // that the values cannot overflow.
    const bool is_mean = round.call.operation == Operation::mean;
    const auto scale = [&](int times, int over) {
      if (!is_mean || times == over) return;
      multiply(agreed_->work.space, round.output, static_cast<T>(times) / static_cast<T>(over));
    };
    if (is_mean) round.error_weight = static_cast<T>(levels.most_members);
    scale(levels.members, levels.most_members);
    round.plan = &levels.outer;
    round.call = levels.outer_call(round.call);
    run_round(compressor, round, round.input);
    scale(levels.groups * levels.most_members, this->call.ranks);
  }

  PipelineCall<T, Space>* agreed_;
  Proposal proposal_;
  std::uint64_t rounds_ = 0;
  std::size_t tensors_ = 0;  // The most in any rank's list, if they are kept apart.
};

}  // namespace qcomm::detail
