#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/engine/peer_coder.hpp>
#include <qcomm/detail/engine/polled/gossip_state.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <span>
#include <vector>

// Push-sum averaging conserves a total, called the mass. A rank's mass is its weight times its
// estimate of the mean, plus `owed`. A message's mass is its weight times its decoded values. A
// sender subtracts exactly that from its own, so compression cannot change the total.
// Each piece of the model has a weight of its own, so that no tensor depends on another's errors.

namespace qcomm::detail {

/// One call's work. Adaptors that keep state run around it, and the rest of the stack codes each
/// message. No mass is ever lost, so the errors that the adaptors see stay zero.
template <class T, class Space, class P = Port>
class PushSum final : public Exchange<T, Space> {
  using Base = Exchange<T, Space>;
  using typename Base::View;
  using Piece = ModelPieces::Piece;
  using Message = typename ReliableChannel<P>::Messages::iterator;

 public:
  /// `message` is memory to reuse.
  PushSum(GossipState<P>& state, ReliableChannel<P>& channel, Workspace<Space>& work,
          std::vector<std::byte>& message, const Call& facts, SlotState* slot)
      : Base{work.launcher, facts, slot},
        state_{&state},
        channel_{&channel},
        work_{&work},
        message_{&message} {}

  /// Calls `work()` inside the adaptors, and then writes the estimate to `to`. Only adaptors that
  /// keep state change `from`. Only `plain` sends whole models; any other compressor sends
  /// differences. `lengths` are those of a list's tensors.
  void mix(const View& stack, const View& plain, std::span<T> from, std::span<T> to,
           std::span<const std::size_t> lengths, FunctionRef<void()> work) {
    plain_ = plain.table;
    mix_ = &work;
    this->set_whole(from, to);
    this->segments = segments_of(work_->launcher, lengths);
    this->run(stack);
    if (mix_ != nullptr) throw Error("under Gossip a stack must run an exchange");
    Backend<Space>::fence(work_->space);
    work_->launcher.reset();
  }

  /// Takes in what has arrived, and adds to the mass what the caller has changed since the last
  /// call. Returns the number of messages.
  int absorb(bool is_first, bool is_last) {
    if (is_first) copy(estimate(), this->input);
    if (!is_first) note_change();
    int count = 0;
    auto& data = channel_->data();
    for (auto message = data.begin(); message != data.end();) {
      const auto last = message++;
      if (last->tag != Tag::part) continue;
      const int peer = last->peer;
      take_in(peer);
      ++count;
      if (!is_last) channel_->tell(peer, Tag::taken, ++state_->edge(peer).taken);
    }
    if (!is_first) pay(is_last);
    return count;
  }

  /// Sends to the next neighbour that has credit, and to more while this rank's weight is 1 or
  /// more. It keeps a weight of at least 1/4, or `owed` would keep growing.
  void push() {
    double needed = 0.5;
    for (std::size_t left = state_->neighbours.size(); left != 0 && state_->most_weight() >= needed;
         --left) {
      const int peer = state_->neighbours[state_->turn++ % state_->neighbours.size()];
      if (!state_->edge(peer).has_room()) continue;
      send_to(peer, needed);
      needed = 1;
    }
  }

 private:
  /// Comes before each piece of a message. A piece of weight 0 has nothing else.
  struct Head {
    double weight = 0;
    double scale = 1;  ///< The receiver multiplies the decoded difference by this.
  };

  /// The scratch arrays, each as long as the longest piece.
  enum Room : std::uint8_t { for_decoded, for_difference, for_open_piece };

  [[nodiscard]] bool sends_whole(const View& stack) const override { return !stack.keeps_state; }

  std::optional<double> send(const View& stack) override {
    if (mix_ == nullptr) throw Error("under Gossip a stack may run only one exchange in a call");
    coder_ = {stack, work_};
    is_lossless_ = stack.table == plain_;
    (*std::exchange(mix_, nullptr))();
    if (this->output.data() != estimate().data()) copy(this->output, estimate());
    return std::nullopt;
  }

  [[nodiscard]] std::span<T> estimate() const {
    return state_->template estimate_on<T>(work_->space);
  }

  [[nodiscard]] std::span<T> estimate(const Piece& piece) const {
    return estimate().subspan(piece.first, piece.count);
  }

  [[nodiscard]] std::size_t index_of(const Piece& piece) const {
    return static_cast<std::size_t>(&piece - state_->pieces.all.data());
  }

  [[nodiscard]] double& weight(const Piece& piece) const {
    return state_->weights[index_of(piece)];
  }

  [[nodiscard]] std::span<T> scratch(Room room, const Piece& piece) const {
    const std::size_t stride = tile_count(state_->pieces.longest) * tile_size;
    const std::size_t rooms = state_->pieces.is_large() ? 3 : 2;
    T* const first = reinterpret_cast<T*>(work_->decoded.reserve(rooms * stride * sizeof(T)));
    return {first + room * stride, piece.count};
  }

  [[nodiscard]] OpenPiece<T, Space> open(StateArray& array, const Piece& piece) const {
    T* const room = state_->pieces.is_large() ? scratch(for_open_piece, piece).data() : nullptr;
    return {work_->space, array, state_->pieces, piece, room};
  }

  void copy(std::span<T> to, std::span<const T> from) const {
    work_->launcher.copy(to.data(), from.data(), to.size());
  }

  void add(std::span<T> to, std::span<const T> from, double factor) const {
    add_scaled(work_->space, to.data(), from, static_cast<T>(factor));
  }

  [[nodiscard]] std::span<T> difference(std::span<const T> from, std::span<const T> less,
                                        const Piece& piece) const {
    const std::span<T> result = scratch(for_difference, piece);
    copy(result, from);
    add(result, less, -1);
    return result;
  }

  /// What `owed` cannot hold goes into the estimate at once, so that no mass is lost.
  void close_owed(const OpenPiece<T, Space>& owed, const Piece& piece) const {
    if (const auto rest = owed.close(); !rest.empty())
      add(estimate(piece), rest, 1 / weight(piece));
  }

  void note_change() const {
    for (const Piece& piece : state_->pieces.all) {
      const auto owed = open(state_->owed, piece);
      const std::span<const T> given = this->input.subspan(piece.first, piece.count);
      add(owed.values, difference(given, estimate(piece), piece), 1);
      close_owed(owed, piece);
    }
  }

  /// Dividing by a weight below 1 would magnify the caller's change, so part of it is deferred.
  void pay(bool in_full) const {
    for (const Piece& piece : state_->pieces.all) {
      const double paid = in_full ? 1 : std::min(weight(piece), 1.0);
      const auto owed = open(state_->owed, piece);
      add(estimate(piece), owed.values, paid / weight(piece));
      multiply(work_->space, owed.values, static_cast<T>(1 - paid));
      close_owed(owed, piece);
    }
  }

  /// Moves the estimate by a share of the way to `other`. The two factors add up to exactly 1, or
  /// the model would shrink or grow with each message.
  void move_toward(const Piece& piece, std::span<const T> other, double share) const {
    const double rest = 1 - static_cast<double>(static_cast<T>(share));
    const auto kept = static_cast<T>(rest);
    multiply(work_->space, estimate(piece), kept);
    add(estimate(piece), other, 1 - static_cast<double>(kept));
  }

  /// Takes in the peer's oldest message, all of whose slices have arrived.
  void take_in(int peer) {
    const Piece* piece = state_->pieces.all.begin();
    for (Message slice = channel_->data().begin(); piece != state_->pieces.all.end();
         slice = channel_->drop_data(slice)) {
      while (slice->peer != peer) ++slice;
      std::span<const std::byte> bytes = slice->bytes;
      do {
        take_piece(*piece, {peer, slice->number}, bytes);
      } while (!piece++->ends_slice);
    }
  }

  void take_piece(const Piece& piece, MessageKey key, std::span<const std::byte>& bytes) {
    Head head;
    take(bytes, head);
    if (head.weight == 0) return;
    const std::span<T> decoded = scratch(for_decoded, piece);
    coder_.decode_piece(bytes, key.of_piece(index_of(piece)), decoded, piece.ends_slice);
    weight(piece) += head.weight;
    const double share = head.weight / weight(piece);
    if (is_lossless_) return move_toward(piece, decoded, share);
    const auto reference = open(state_->edge(key.sender).received, piece);
    add(reference.values, decoded, head.scale);
    move_toward(piece, reference.values, share);
    reference.close();
  }

  /// Sends half of each piece whose weight is at least `needed`.
  void send_to(int peer, double needed) {
    auto& edge = state_->edge(peer);
    const MessageKey key{channel_->rank(), hash_combine(state_->first_number, state_->messages++)};
    edge.latest_bytes = 0;
    message_->clear();
    for (const Piece& piece : state_->pieces.all) {
      const std::size_t start = message_->size();
      message_->resize(start + sizeof(Head));
      const Head head =
          weight(piece) < needed ? Head{} : encode(piece, key.of_piece(index_of(piece)), edge.sent);
      copy_bytes(bytes_of(head), message_->data() + start);
      weight(piece) -= head.weight;
      if (!piece.ends_slice) continue;
      const bool is_last = &piece == &state_->pieces.all.back();
      channel_->post(peer, is_last ? Tag::part : Tag::slice, key.number, *message_);
      edge.latest_bytes += message_->size();
      message_->clear();
    }
    if (edge.is_idle()) edge.since = channel_->now();
    edge.credits.spend();
  }

  Head encode(const Piece& piece, MessageKey key, StateArray& sent) {
    Head head{.weight = weight(piece) / 2};
    channel_->stats().raw_bytes += piece.count * sizeof(T);
    if (is_lossless_) {
      coder_.encode_piece(estimate(piece), key, *message_, piece.ends_slice);
      return head;
    }
    const auto reference = open(sent, piece);
    const std::span<T> change = difference(estimate(piece), reference.values, piece);
    const std::span<T> decoded = scratch(for_decoded, piece);
    const std::size_t start = message_->size();
    coder_.encode_piece(change, key, *message_, piece.ends_slice);
    auto bytes = std::span<const std::byte>{*message_}.subspan(start);
    coder_.decode_piece(bytes, key, decoded, piece.ends_slice);
    fit(change, decoded, head);
    add(reference.values, decoded, head.scale);
    move_toward(piece, reference.values, -head.weight / (weight(piece) - head.weight));
    reference.close();
    return head;
  }

  /// A coarse compressor would push the estimates apart. So the message is scaled to fit the true
  /// `change` best, and the larger its error is, the less weight it carries. It uses up `change`.
  void fit(std::span<T> change, std::span<const T> decoded, Head& head) const {
    const double wanted = length(change);
    if (wanted == 0) return;
    const double got = length(decoded) / wanted;
    add(change, decoded, -1);
    const double missed = length(change) / wanted;
    if (missed > 0.25 && got < HUGE_VAL) {
      const double overlap = std::max(1 + got * got - missed * missed, 0.0) / 2;
      const double cosine = got > 0 ? overlap / got : 0;
      head.scale = got > 0 ? cosine / got : 1;
      head.weight *= std::max(cosine * cosine * cosine * cosine, 1.0 / 64);
    }
  }

  [[nodiscard]] double length(std::span<const T> values) const {
    const Norms norms = measure_norms(work_->space, values, true, work_->summary_scratch());
    return norms.largest * std::sqrt(norms.squares);
  }

  GossipState<P>* state_;
  ReliableChannel<P>* channel_;
  Workspace<Space>* work_;
  std::vector<std::byte>* message_;
  PeerCoder<T, Space> coder_{};
  const CompressorTable<T, Space>* plain_ = nullptr;
  const FunctionRef<void()>* mix_ = nullptr;
  bool is_lossless_ = false;
};

}  // namespace qcomm::detail
