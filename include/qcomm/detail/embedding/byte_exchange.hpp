#pragma once

#include <cstddef>
#include <exception>
#include <qcomm/detail/codecs/rows/word_coder.hpp>
#include <qcomm/detail/embedding/table_set.hpp>
#include <qcomm/detail/engine/pairwise.hpp>
#include <qcomm/detail/protocols/pipeline.hpp>
#include <span>

namespace qcomm::detail {

/// For each other rank in turn, a header and its `bytes` for each table.
template <class Header>
struct Messages {
  std::span<Header> headers{};
  std::byte* bytes = nullptr;
  std::size_t dropped = 0;  ///< The bytes that arrived, if there was no memory for them.

  void require_bytes() const {
    if (dropped != 0) throw OutOfMemory{text("cannot allocate ", dropped, " bytes to receive")};
  }
};

enum class Way { to_owners, from_owners };

/// A payload that only copies, for bytes that are already encoded. Without an output it drops
/// them.
template <class Space>
class BytePayload final : public Payload {
 public:
  BytePayload(const Space& space, const void* input, void* output)
      : Payload{{.unit = 16}},
        space_{&space},
        input_{static_cast<const std::byte*>(input)},
        output_{static_cast<std::byte*>(output)} {}

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const override { return count; }

  std::size_t merge(Range range, const Route& /*route*/, const Inbox& /*inbox*/,
                    std::span<std::byte> out) override {
    Backend<Space>::copy(*space_, out.data(), input_ + range.input, range.count);
    return range.count;
  }

  void store(Range range, int /*owner*/, std::span<const std::byte> sealed) override {
    if (output_ == nullptr) return;
    Backend<Space>::copy(*space_, output_ + range.output, sealed.data(), range.count);
  }

 private:
  const Space* space_;
  const std::byte* input_;
  std::byte* output_;
};

/// Moves messages with the schedule and the pipeline of `AllToAll`: first headers, then bytes.
class ByteExchange {
 public:
  struct Connection {
    Link* link;
    Pipeline* pipeline;
    Window window;
  };

  explicit ByteExchange(const TableSet& tables)
      : tables_{&tables},
        plan_{plan_pairwise(tables.rank(), tables.ranks())},
        parts_(plan_.routes.size()),
        counts_(static_cast<std::size_t>(tables.ranks())) {
    for (Split* const split : {&sent_, &received_}) split->assign({}, tables.ranks(), 0, "message");
  }

  [[nodiscard]] std::size_t slots_for_a_batch() const { return Pipeline::slots_for_a_batch(plan_); }

  /// Allocates the pipeline's memory for up to `longest` bytes to or from each peer, in messages of
  /// at most the connection's size.
  template <class Space>
  void reserve(const Space& space, const Connection& connection, std::size_t longest) {
    if (tables_->ranks() == 1) return;
    const BytePayload<Space> payload{space, nullptr, nullptr};
    parts_.assign(plan_.routes.size(), Part{.count = longest});
    connection.pipeline->reserve(plan_, {payload, plan_.routes.size(), connection.window, parts_},
                                 *connection.link);
  }

  /// Call `reserve` first, and leave room for the headers. A rank that then has no memory for the
  /// bytes still takes them off the wire, so that the ranks stay in step.
  template <class Space, class Header>
  Messages<Header> deliver(Launcher<Space>& launcher, const Connection& connection, Way way,
                           const Messages<Header>& out) {
    const bool inward = way == Way::to_owners;
    const auto one_header = [](std::size_t /*index*/) { return sizeof(Header); };
    measure(sent_, inward, one_header);
    const std::size_t count = measure(received_, !inward, one_header) / sizeof(Header);
    const auto headers = launcher.template shared<Header>(count);
    swap(launcher.space(), connection, launcher.share(out.headers).device, headers.device);

    Messages<Header> in{launcher.fetch(headers)};
    measure(sent_, inward, [&](std::size_t i) { return out.headers[i].bytes; });
    const std::size_t total =
        measure(received_, !inward, [&](std::size_t i) { return in.headers[i].bytes; });
    try {
      in.bytes = launcher.template take<std::byte>(total + overrun);
      Backend<Space>::clear(launcher.space(), in.bytes + total, overrun);
    } catch (const std::exception& error) {
      if (!is_out_of_memory(error)) throw;
      in.dropped = total + overrun;
    }
    swap(launcher.space(), connection, out.bytes, in.bytes);
    return in;
  }

 private:
  /// Fills `split` with the bytes for each peer, and returns their total. A peer has one message
  /// for each table that it owns if `of_peers`, or else for each table that this rank owns.
  template <class SizeOf>
  std::size_t measure(Split& split, bool of_peers, const SizeOf& size_of) {
    counts_.assign(counts_.size(), 0);
    std::size_t index = 0;
    std::size_t total = 0;
    for (int peer = 0; peer < tables_->ranks(); ++peer) {
      if (peer == tables_->rank()) continue;
      const std::size_t end = index + (of_peers ? tables_->owned(peer) : tables_->own()).size();
      std::size_t& count = counts_[static_cast<std::size_t>(peer)];
      for (; index < end; ++index) count += size_of(index);
      total += count;
    }
    split.assign(counts_, tables_->ranks(), total, "message");
    return total;
  }

  template <class Space>
  void swap(const Space& space, const Connection& connection, const void* input, void* output) {
    if (tables_->ranks() == 1) return;
    BytePayload<Space> payload{space, input, output};
    list_pairwise(plan_, sent_, received_, parts_);
    const Chunks chunks{payload, plan_.routes.size(), connection.window, parts_};
    connection.pipeline->run(plan_, chunks, payload, *connection.link);
    connection.link->complete();
  }

  const TableSet* tables_;
  Plan plan_;
  PodVector<Part> parts_;
  PodVector<std::size_t> counts_;
  Split sent_;
  Split received_;
};

}  // namespace qcomm::detail
