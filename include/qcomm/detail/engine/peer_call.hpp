#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/detail/engine/copied_call.hpp>
#include <qcomm/detail/engine/open_slot.hpp>
#include <qcomm/detail/engine/peer_coder.hpp>
#include <qcomm/detail/engine/peer_matcher.hpp>
#include <span>
#include <string_view>
#include <vector>

// What a send and a receive of `PointToPoint` do with their values. A send encodes them when it is
// started. A receive decodes them when they have arrived, and its `wait` copies them to the buffer.

namespace qcomm::detail {

inline constexpr std::int64_t most_peer_slots = INT32_MAX;

/// Each slot has a state for each peer and direction.
inline std::int64_t state_key(std::int64_t slot, int peer, int ranks, bool is_send) {
  return 2 * (slot * ranks + peer) + (is_send ? 0 : 1);
}

inline void check_address(const PeerTask& task, int ranks) {
  if (task.peer < 0 || task.peer >= ranks)
    throw InvalidArgument(text("the peer is ", task.peer, "; use 0 to ", ranks - 1));
  if (task.slot < -most_peer_slots || task.slot > most_peer_slots)
    throw InvalidArgument(
        text("the slot is ", task.slot, "; use ", -most_peer_slots, " to ", most_peer_slots));
}

/// A task of the engine's pool, which is made by `make` if none is free.
template <class Made, class Make>
std::shared_ptr<Made> take_peer_task(Engine& engine, std::size_t size, const Make& make, int peer,
                                     std::int64_t slot) {
  std::shared_ptr<Made> task;
  engine.fail_if_out_of_memory([&] {
    if (!engine.tasks) engine.tasks = std::make_shared<TaskPool>();
    task = std::static_pointer_cast<Made>(engine.tasks->take(typeid(Made), size + 1, [&] {
      return std::shared_ptr<Task>{make(), DeleteWhileKokkosRuns<Made>{}};
    }));
  });
  task->pool = engine.tasks;
  task->error = nullptr;
  task->peer = peer;
  task->slot = slot;
  return task;
}

/// Calls `code(coder, first, length, key, is_last)` for each piece of a message.
template <class T, class Space, class Code>
void each_peer_piece(PeerCoder<T, Space> coder, const PeerHead& head, int sender,
                     std::span<const std::size_t> lengths, const Code& code) {
  const auto& [a, b, c] = head.extents;
  coder.shape = a == 0 ? Shape{} : b == 0 ? Shape{a} : c == 0 ? Shape{a, b} : Shape{a, b, c};
  coder.state.total = lengths.size() > 1 ? head.count : 0;
  for (std::size_t p = 0; p < lengths.size(); coder.state.first += lengths[p++]) {
    code(coder, coder.state.first, lengths[p], MessageKey{sender, head.number}.of_piece(p),
         p + 1 == lengths.size());
  }
}

template <class T, class Space>
class SendTask final : public PeerTask {
 public:
  explicit SendTask(Space space) : space_{std::move(space)} { is_send = true; }

  /// Encodes and sends. An error in the arguments is sent too, since the receiver would otherwise
  /// wait.
  void start(Engine& engine, const Binding<T, Space>& binding, const Operand& input,
             const CallOptions& options, std::vector<std::byte>& out) {
    Workspace<Space>& work = engine.enter(binding.backing);
    const StandardFloatEnvironment environment;
    Job& job = engine.job;
    job.open(engine.stack, {Operation::copy, "send", &options, lay_out}, input, input);
    job.attempt([&] {
      if (input.components == 2) job.count_reals(!binding.compressor.keeps_state);
      encode(engine, binding.compressor, work, out);
    });
    Backend<Space>::fence(space_);
    work.launcher.reset();
    work.message_launcher.reset();
    if (job.fault.empty()) return;
    engine.fail_if_out_of_memory([&] {
      error = std::make_exception_ptr(InvalidArgument{job.fault});
      begin(out, {.slot = slot, .kind = PeerHead::Kind::fault}, job.fault);
    });
  }

  [[nodiscard]] std::size_t bytes() const override { return packer_.bytes(); }

 private:
  static constexpr auto lay_out = [](Job& job) {
    job.lay_out_whole();
    job.view_shape = job.input.whole.shape;
  };

  static void append(std::vector<std::byte>& out, std::span<const std::byte> bytes) {
    out.insert(out.end(), bytes.begin(), bytes.end());
  }

  static void begin(std::vector<std::byte>& out, PeerHead head, std::string_view words) {
    head.text_bytes = static_cast<std::uint32_t>(words.size());
    out.clear();
    append(out, bytes_of(head));
    append(out, std::as_bytes(std::span{words}));
  }

  std::span<const T> pack(const Job& job, std::span<const std::size_t> lengths,
                          Workspace<Space>& work) {
    const FlatBuffer& input = job.input;
    Backend<Space>::fence(space_);
    T* values = static_cast<T*>(input.whole.data);
    if (job.in_planes || input.is_list || input.element != element_kind<T> ||
        !input.whole.arrangement.is_row_major()) {
      const PlaneLengths planes = job.in_planes ? PlaneLengths{lengths} : PlaneLengths{};
      values = work.launcher.template take<T>(input.count() + packer_.spare_values(input, planes));
      packer_.plan(input, planes, values, values + input.count(), true, true);
      packer_.run();
    }
    work.check(values, input.count());
    return {values, input.count()};
  }

  SlotState* open_state(Engine& engine, Workspace<Space>& work) const {
    Job& job = engine.job;
    job.signature.slot = state_key(slot, peer, engine.ranks, true);
    describe_input<T>(engine.layout, job, true);
    engine.layout.parts.push_back(job.input.count());
    const SlotState* const held = engine.slots.find(job.signature.slot);
    if (held != nullptr && !held->layout.fits(engine.layout)) {
      throw InvalidArgument(text("slot ", slot, " holds the state of ",
                                 held->layout.describe(engine.layout), " for rank ", peer,
                                 ", but this call has ", engine.layout.describe(held->layout),
                                 "; use a slot for each buffer, or call reset(", slot, ")"));
    }
    return &open_slot<T>(engine.slots, engine.layout, job, work.launcher);
  }

  void encode(Engine& engine, const CompressorView<T, Space>& stack, Workspace<Space>& work,
              std::vector<std::byte>& out) {
    const Job& job = engine.job;
    const std::span<const std::size_t> lengths =
        job.by_tensor ? std::span<const std::size_t>{job.input.lengths}
                      : std::span{&job.input.whole.count, 1};
    const std::span<const T> values = pack(job, lengths, work);
    PeerHead head{.slot = slot,
                  .number = engine.number,
                  .count = values.size(),
                  .pieces = lengths.size(),
                  .element = static_cast<std::uint8_t>(job.element),
                  .components = static_cast<std::uint8_t>(job.input.components),
                  .in_planes = job.in_planes};
    const Shape& shape = job.shape.dimensions() > 1 ? job.shape : job.view_shape;
    for (std::size_t d = 0; d < shape.dimensions(); ++d) head.extents[d] = shape.extent(d);
    begin(out, head, engine.stack.name);
    append(out, std::as_bytes(lengths));

    PeerCoder<T, Space> coder{stack, &work};
    coder.may_return = true;
    coder.field = job.field_for(stack);
    if (stack.keeps_state) coder.state.slot = open_state(engine, work);
    std::optional<double> bound;
    const auto encode_pieces = [&] {
      each_peer_piece(coder, head, engine.rank, lengths,
                      [&](const auto& own, std::size_t first, std::size_t length, MessageKey key,
                          bool is_last) {
                        bound = std::max(bound, own.encode_piece(values.subspan(first, length), key,
                                                                 out, is_last));
                      });
    };
    // State changes piece by piece, so the link could not go on as if nothing had been sent.
    stack.keeps_state ? engine.fail_if_out_of_memory(encode_pieces) : encode_pieces();
    if (bound) {
      head.bound = *(bound = *bound * (size_of(job.element) == 2 ? 2 : 1));  // As in `CopiedCall`.
      std::memcpy(out.data() + offsetof(PeerHead, bound), &head.bound, sizeof head.bound);
    }
    outcome = Outcome{.contributors = 1, .bound = bound, .count = values.size() / head.components};
    if (peer != engine.rank) engine.stats.raw_bytes += values.size_bytes();
    ++engine.number;
    ++engine.stats.calls;
  }

  Space space_;
  Packer<T, Space> packer_{space_};
};

template <class T, class Space>
class ReceiveTask final : public PeerTask {
 public:
  explicit ReceiveTask(Space space) : space_{std::move(space)} {}

  /// Notes where the output lies. It throws if that cannot be used.
  void start(Engine& engine, const Binding<T, Space>& binding, const Operand& output,
             const CallOptions& options) {
    engine_ = &engine;
    binding_ = binding;
    output_.open(output);
    check_shape(options.shape, output_.count());
    for (const RawTensor& tensor : output_.all()) {
      if (tensor.count != 0) Backend<Space>::check(space_, tensor.data);
    }
    if (output.components == 2) output_.count_reals(false);
  }

  Outcome execute(Driver* /*driver*/) override {
    const StandardFloatEnvironment environment;
    std::span<const std::byte> rest = message;
    const PeerHead head = read_head(rest);
    Workspace<Space>& work = engine_->enter(binding_.backing);
    work.message_launcher.reset();
    output_.shorten(head.count);
    const PlaneLengths planes = head.in_planes != 0 ? PlaneLengths{lengths_} : PlaneLengths{};
    const std::size_t room = head.count + packer_.spare_values(output_, planes);
    const std::span values{reinterpret_cast<T*>(memory_.reserve(room * sizeof(T))), head.count};
    work.check(values.data(), values.size());
    packer_.plan(output_, planes, values.data(), values.data() + head.count, false, true);

    PeerCoder<T, Space> coder{binding_.compressor, &work};
    if (binding_.compressor.keeps_state) {
      engine_->layout.reset(sizeof(T), {});
      engine_->layout.parts.push_back(0);
      coder.state.slot =
          &engine_->slots.open(state_key(slot, peer, engine_->ranks, false), engine_->layout);
    }
    each_peer_piece(
        coder, head, peer, lengths_,
        [&](const auto& own, std::size_t first, std::size_t length, MessageKey key, bool is_last) {
          own.decode_piece(rest, key, values.subspan(first, length), is_last);
        });
    ++engine_->stats.calls;
    return {.contributors = 1,
            .bound = head.bound < 0 ? std::nullopt : std::optional{head.bound},
            .count = head.count / head.components};
  }

  void deliver() override {
    require_kokkos();
    packer_.run();
  }

  [[nodiscard]] std::size_t bytes() const override { return memory_.size() + packer_.bytes(); }

 private:
  /// Takes all but the pieces off the message, and throws unless this receive can have them.
  PeerHead read_head(std::span<const std::byte>& rest) {
    PeerHead head;
    const bool is_whole = take(rest, head) && head.text_bytes <= rest.size() &&
                          head.pieces <= (rest.size() - head.text_bytes) / sizeof(std::size_t);
    if (!is_whole) throw TransportError(text("rank ", peer, " sent a message that makes no sense"));
    const std::string_view words{reinterpret_cast<const char*>(rest.data()), head.text_bytes};
    rest = rest.subspan(head.text_bytes);
    lengths_.resize(head.pieces);
    for (std::size_t& length : lengths_) take(rest, length);
    if (head.kind == PeerHead::Kind::fault) throw InvalidArgument(text("rank ", peer, ": ", words));

    const std::string_view type = name(static_cast<Element>(head.element), head.components);
    const std::string_view own_type = name(output_.element, output_.components);
    if (words == engine_->stack.name && type == own_type && head.count <= output_.count())
      return head;
    const bool same_stack = words == engine_->stack.name;
    throw Mismatch(text("rank ", peer, " sent ", head.count / head.components, " ", type, " values",
                        slot == 0 ? "" : text(" in slot ", slot),
                        same_stack ? "" : text(" with ", words), ", but rank ", engine_->rank,
                        " has room for ", output_.count() / output_.components, " ", own_type,
                        " values", same_stack ? "" : text(" with ", engine_->stack.name)));
  }

  Engine* engine_ = nullptr;
  Binding<T, Space> binding_{};
  Space space_;
  FlatBuffer output_;
  PodVector<std::size_t> lengths_;
  Packer<T, Space> packer_{space_};
  Scratch<typename Backend<Space>::Memory> memory_{"qcomm::staging"};
};

/// Starts a send or a receive, as `PeerCall` is a `SendTask` or a `ReceiveTask`. An error in its
/// arguments is kept for its `wait`.
template <template <class, class> class PeerCall, class T, class Space>
std::shared_ptr<Task> start_peer_call(Engine& engine, const Binding<T, Space>& binding,
                                      const Operand& buffer, int peer, const CallOptions& options) {
  using Made = PeerCall<T, Space>;
  constexpr bool is_send = std::is_same_v<Made, SendTask<T, Space>>;
  auto& matcher = static_cast<PeerMatcher<>&>(*engine.matcher);
  std::size_t size = 0;
  if (!is_send) buffer.each_tensor([&size](const RawTensor& tensor) { size += tensor.count; });
  matcher.require_own_process();
  const PeerMatcher<>::InCall in_call{matcher};
  engine.enter(binding.backing);
  const auto make = [&] { return new Made{binding.backing.space()}; };
  const auto task = take_peer_task<Made>(engine, size, make, peer, options.slot);
  try {
    check_address(*task, engine.ranks);
    if constexpr (!is_send) task->start(engine, binding, buffer, options);
  } catch (const std::exception& error) {
    task->error = std::make_exception_ptr(
        InvalidArgument{text(is_send ? "send: " : "receive: ", error.what())});
    return task;
  }
  if constexpr (is_send) {
    task->start(engine, binding, buffer, options, matcher.message());
    matcher.send(task);
  } else {
    matcher.receive(task);
  }
  return task;
}

}  // namespace qcomm::detail
