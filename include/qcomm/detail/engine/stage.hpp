#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <qcomm/detail/engine/compressor_view.hpp>
#include <qcomm/detail/engine/segments.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>

namespace qcomm::detail {

/// One element of `Stage::tensors`.
template <class T>
struct StageTensor {
  std::span<T> values;
  std::span<T> errors;
  Shape shape;
};

/// Implements a `Stage`: it holds a call's values, and sends them once the adaptors have run. The
/// pipeline, each reducer that polls, and `MessageCoder` derive from it.
template <class T, class Space>
class Exchange {
 public:
  using View = CompressorView<T, Space>;
  using Parts = std::span<const std::span<T>>;
  using Map = FunctionRef<void(std::span<T>)>;

  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  /// Turns the inputs into the outputs, and returns the bound that the stack guarantees.
  std::optional<double> run(const View& stack) {
    if (stack.table->needs_allreduce && !has_further_rounds()) throw no_further_rounds();
    if (!stack.is_staged() || sends_whole(stack)) return send(stack);
    Stage<T, Space> stage{*this};
    return stack.table->run(stack.compressor, stage);
  }

 protected:
  /// `slot` is null unless the stack keeps state. The launcher gives memory for the whole call.
  Exchange(Launcher<Space>& memory, const Call& facts, SlotState* slot = nullptr)
      : launcher{&memory}, call{facts}, shape{facts.shape}, slot_{slot} {}
  ~Exchange() = default;

  /// Moves the values with a compressor that has a codec, or with a stack that it `sends_whole`.
  virtual std::optional<double> send(const View& stack) = 0;

  /// Whether `send` applies this staged compressor itself, to each message.
  [[nodiscard]] virtual bool sends_whole(const View& /*stack*/) const { return false; }

  /// Follows each exchange of the adaptor that tracks the errors, before that reads `limit`.
  virtual void agree_on_limit() {}

  [[nodiscard]] virtual bool has_further_rounds() const { return false; }
  virtual void allreduce(const View& /*compressor*/, std::span<T> /*values*/) {
    throw no_further_rounds();
  }

  virtual void run_between(std::size_t /*block*/, Map before, const View& stack, Map after) {
    each_input(input, before);
    // Earlier errors are mapped too, since those to come will lie in the mapped space.
    each_input(error, before);
    run(stack);
    for (const std::span<T> part : segments.empty() ? outputs : Parts{}) after(part);
    for (const Segment& segment : segments) {
      if (segment.is_received && !output.empty())
        after(output.subspan(segment.output, segment.count));
    }
    each_input(error, after);
  }

  /// Visits each part or segment that this rank sends, in an array that is laid out like `input`.
  void each_input(std::span<T> array, Map visit) const {
    if (array.empty()) return;
    for (const std::span<T> part : segments.empty() ? inputs : Parts{})
      visit(array.subspan(static_cast<std::size_t>(part.data() - input.data()), part.size()));
    for (const Segment& segment : segments) {
      if (segment.is_sent) visit(array.subspan(segment.input, segment.count));
    }
  }

  /// The stack's array of state with this index.
  virtual std::span<T> state(std::size_t index, std::size_t count) {
    if (slot_ == nullptr) throw Error("a compressor with state must have keeps_state()");
    return slot_->template array<T>(index, launcher->space(), count);
  }

  [[nodiscard]] std::span<T> take(std::size_t count) const {
    return {launcher->template take<T>(count), count};
  }

  [[nodiscard]] std::span<T> copy_of(std::span<const T> values) const {
    const std::span<T> copy = take(values.size());
    launcher->copy(copy.data(), values.data(), values.size());
    return copy;
  }

  /// For a call with one part each way.
  void set_whole(std::span<T> from, std::span<T> to) {
    input = from;
    output = to;
    inputs = {&input, 1};
    outputs = {&output, 1};
  }

  Launcher<Space>* launcher;
  Call call;
  Shape shape;
  double limit = HUGE_VAL;
  std::span<T> input;   ///< The buffer in which all `inputs` lie.
  std::span<T> output;  ///< The same for the `outputs`.
  std::span<T> error;   ///< The same for the `errors`. It is laid out like `input`.
  Parts inputs;
  Parts outputs;
  Parts errors;
  std::span<const Segment> segments;  ///< Empty unless the input is a list of several tensors.
  std::span<const RawTensor> listed;  ///< Those tensors, if all ranks have agreed on their shapes.

 private:
  friend class Stage<T, Space>;

  static InvalidArgument no_further_rounds() {
    return InvalidArgument{
        "this compressor has rounds of its own, and works only in Allreduce with a reducer that "
        "waits for every rank"};
  }

  void track_errors() {
    if (!errors.empty()) throw Error("two compressors of this stack track its errors");
    error = take(input.size());
    if (!error.empty()) Backend<Space>::clear(launcher->space(), error.data(), error.size_bytes());
    const auto list = launcher->template list<std::span<T>>(inputs.size());
    for (std::size_t p = 0; p < list.size(); ++p) {
      const auto start = static_cast<std::size_t>(inputs[p].data() - input.data());
      list[p] = error.subspan(start, inputs[p].size());
    }
    errors = list;
  }

  [[nodiscard]] std::span<const StageTensor<T>> tensors() const {
    const auto list =
        launcher->template list<StageTensor<T>>(std::max(segments.size(), inputs.size()));
    std::size_t used = 0;
    for (; segments.empty() && used < inputs.size(); ++used)
      list[used] = {inputs[used], errors.empty() ? error : errors[used],
                    inputs[used].size() == input.size() ? shape : Shape{}};
    for (const Segment& segment : segments) {
      if (!segment.is_sent) continue;
      list[used++] = {input.subspan(segment.input, segment.count),
                      error.empty() ? error : error.subspan(segment.input, segment.count),
                      listed.empty() ? Shape{} : listed[segment.tensor].shape};
    }
    return list.first(used);
  }

  SlotState* slot_;
  std::size_t arrays_ = 0;
};

/// A call as a `StagedCompressor` sees it, under every reducer and in a stream. The comment on that
/// concept describes the members, and the built-in compressors have no others.
template <class T, class Space>
class Stage {
 public:
  using Value = T;
  using Parts = typename Exchange<T, Space>::Parts;

  explicit Stage(Exchange<T, Space>& exchange) : exchange_{&exchange} {}

  [[nodiscard]] const Space& space() const { return exchange_->launcher->space(); }
  [[nodiscard]] const Call& call() const { return exchange_->call; }
  [[nodiscard]] const Shape& shape() const { return exchange_->shape; }
  [[nodiscard]] double limit() const { return exchange_->limit; }
  [[nodiscard]] Parts inputs() const { return exchange_->inputs; }
  [[nodiscard]] Parts outputs() const { return exchange_->outputs; }
  [[nodiscard]] Parts errors() const { return exchange_->errors; }
  [[nodiscard]] std::span<const StageTensor<T>> tensors() const { return exchange_->tensors(); }

  template <class X>
  [[nodiscard]] std::span<X> scratch(std::size_t count) const {
    return {exchange_->launcher->template take<X>(count), count};
  }

  template <class X>
  [[nodiscard]] std::span<X> host_scratch(std::size_t count) const {
    return exchange_->launcher->template list<X>(count);
  }

  void track_errors() {
    exchange_->track_errors();
    tracks_errors_ = true;
  }

  std::span<T> state(std::size_t count) { return exchange_->state(exchange_->arrays_++, count); }

  template <class C>
  std::optional<double> run(const C& compressor) {
    const std::optional<double> bound = exchange_->run(view_of<T, Space>(compressor));
    if (tracks_errors_) exchange_->agree_on_limit();
    return bound;
  }

  template <class Before, class C, class After>
  void run_between(std::size_t block, const Before& before, const C& compressor,
                   const After& after) {
    exchange_->run_between(
        block, [&](std::span<T> values) { before(values); }, view_of<T, Space>(compressor),
        [&](std::span<T> values) { after(values); });
    if (tracks_errors_) exchange_->agree_on_limit();
  }

  template <class C>
  void allreduce(const C& compressor, std::span<T> values) {
    static_assert(!StagedCompressor<C> || ChosenAtRunTime<C>,
                  "A further round takes a compressor with a codec.");
    exchange_->allreduce(view_of<T, Space>(compressor), values);
  }

 private:
  Exchange<T, Space>* exchange_;
  bool tracks_errors_ = false;
};

}  // namespace qcomm::detail
