#pragma once

#include <cstddef>
#include <qcomm/detail/codecs/rows/word_coder.hpp>
#include <qcomm/detail/embedding/table_set.hpp>
#include <qcomm/detail/engine/pairwise.hpp>
#include <qcomm/detail/protocols/pipeline.hpp>
#include <span>

namespace qcomm::detail {

/// For each other rank in turn, a header and its `bytes` for each table.
template <class Header>
struct Parcels {
  std::span<Header> headers{};
  std::byte* bytes = nullptr;
};

enum class Way { to_owners, from_owners };

/// Bytes that are encoded already.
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
    Backend<Space>::copy(*space_, output_ + range.output, sealed.data(), range.count);
  }

 private:
  const Space* space_;
  const std::byte* input_;
  std::byte* output_;
};

/// Moves parcels with the schedule and the pipeline of `AllToAll`: first headers, then bytes.
class ByteExchange {
 public:
  struct Road {
    Link* link;
    Pipeline* pipeline;
    std::size_t message_bytes;
  };

  explicit ByteExchange(const TableSet& tables)
      : tables_{&tables}, pairs_{tables.rank(), tables.ranks()} {}

  [[nodiscard]] std::size_t most_slots() const { return Pipeline::most_slots(pairs_.plan()); }

  template <class Space, class Header>
  Parcels<Header> deliver(Launcher<Space>& launcher, const Road& road, Way way,
                          const Parcels<Header>& out) {
    const bool inward = way == Way::to_owners;
    const auto one_header = [](std::size_t /*index*/) { return sizeof(Header); };
    measure(launcher, sent_, inward, one_header);
    const std::size_t count = measure(launcher, received_, !inward, one_header) / sizeof(Header);
    const auto headers = launcher.template shared<Header>(count);
    swap(launcher.space(), road, launcher.share(out.headers).device, headers.device);

    Parcels<Header> in{launcher.fetch(headers)};
    measure(launcher, sent_, inward, [&](std::size_t i) { return out.headers[i].bytes; });
    const std::size_t total =
        measure(launcher, received_, !inward, [&](std::size_t i) { return in.headers[i].bytes; });
    in.bytes = launcher.template take<std::byte>(total + overrun);
    Backend<Space>::clear(launcher.space(), in.bytes + total, overrun);
    swap(launcher.space(), road, out.bytes, in.bytes);
    return in;
  }

 private:
  /// Gives each peer the sizes of its parcels: one for each of its tables, or else of this rank's.
  template <class Space, class SizeOf>
  std::size_t measure(Launcher<Space>& launcher, Split& split, bool of_peers,
                      const SizeOf& size_of) {
    const auto counts =
        launcher.template list<std::size_t>(static_cast<std::size_t>(tables_->ranks()));
    std::size_t index = 0;
    std::size_t total = 0;
    for (int peer = 0; peer < tables_->ranks(); ++peer) {
      if (peer == tables_->rank()) continue;
      const std::size_t end = index + (of_peers ? tables_->owned(peer) : tables_->own()).size();
      std::size_t& count = counts[static_cast<std::size_t>(peer)];
      for (; index < end; ++index) count += size_of(index);
      total += count;
    }
    split.assign(counts, tables_->ranks(), total, "message");
    return total;
  }

  template <class Space>
  void swap(const Space& space, const Road& road, const void* input, void* output) {
    if (tables_->ranks() == 1) return;
    BytePayload<Space> payload{space, input, output};
    const Chunks chunks{payload, pairs_.plan().routes.size(), road.message_bytes,
                        pairs_.parts(sent_, received_)};
    road.pipeline->run(pairs_.plan(), chunks, payload, *road.link);
    road.link->complete();
  }

  const TableSet* tables_;
  Pairwise pairs_;
  Split sent_;
  Split received_;
};

}  // namespace qcomm::detail
