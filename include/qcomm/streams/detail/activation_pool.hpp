#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <qcomm/detail/engine/message_coder.hpp>
#include <qcomm/detail/engine/operand.hpp>
#include <qcomm/detail/exec/block_heap.hpp>
#include <qcomm/detail/exec/nonzeros.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>

namespace qcomm::detail {

/// A stretch of a stored tensor, which is compressed by itself.
struct StoredPiece {
  std::size_t count = 0;
  std::size_t nonzeros = 0;
  double floor = 0;          ///< As `MarkNonzeros::floor_of` gives it.
  std::uint64_t number = 0;  ///< Keys its random draws.
  SummaryBytes summary{};
  std::span<std::byte> marks;  ///< Empty if it has no zeros, or nothing else.
  std::span<std::byte> block;
  std::size_t message_bytes = 0;
};

using StoredPieces = std::list<StoredPiece>;

/// The tensors of an `ActivationStore` that lie in one memory space.
class ActivationPool {
 public:
  ActivationPool() = default;
  ActivationPool(const ActivationPool&) = delete;
  ActivationPool& operator=(const ActivationPool&) = delete;
  virtual ~ActivationPool() = default;

  virtual void drop(StoredPieces& pieces) noexcept = 0;
  [[nodiscard]] virtual std::size_t stored_bytes() const = 0;
  [[nodiscard]] virtual std::size_t held_bytes() const = 0;
};

template <class Space>
class ActivationPoolOn final : public ActivationPool {
  using B = Backend<Space>;

 public:
  explicit ActivationPoolOn(Space space) : space_{std::move(space)} {}

  /// Appends to `pieces`. They are complete on return.
  template <class T>
  void put(const CompressorView<T, Space>& stack, const RawTensor& tensor, Element element,
           StoredPieces& pieces) {
    const std::scoped_lock lock{mutex_};
    const StandardFloatEnvironment environment;
    begin(tensor);
    for (std::size_t first = 0; first < tensor.count; first += piece_length) {
      if (spare_.empty()) spare_.emplace_back();
      pieces.splice(pieces.end(), spare_, spare_.begin());
      StoredPiece& piece = pieces.back() = StoredPiece{};
      piece.count = std::min(tensor.count - first, piece_length);
      piece.number = number_++;
      const Convert<T> values = stretch<T>(tensor, element, first, piece.count, true);
      if (values.wide != values.tensor) launcher_.run(values);
      encode(stack, std::span{values.wide, piece.count}, piece);
      launcher_.reset();
    }
  }

  template <class T>
  void read(const CompressorView<T, Space>& stack, const StoredPieces& pieces,
            const RawTensor& tensor, Element element) {
    const std::scoped_lock lock{mutex_};
    const StandardFloatEnvironment environment;
    begin(tensor);
    std::size_t first = 0;
    for (const StoredPiece& piece : pieces) {
      const Convert<T> values = stretch<T>(tensor, element, first, piece.count, false);
      decode(stack, piece, std::span{values.wide, piece.count});
      if (values.wide != values.tensor) launcher_.run(values);
      B::fence(space_);
      launcher_.reset();
      first += piece.count;
    }
  }

  void drop(StoredPieces& pieces) noexcept override {
    const std::scoped_lock lock{mutex_};
    for (const StoredPiece& piece : pieces) {
      heap_.put_back(piece.marks);
      heap_.put_back(piece.block);
    }
    spare_.splice(spare_.begin(), pieces);
  }

  [[nodiscard]] std::size_t stored_bytes() const override {
    const std::scoped_lock lock{mutex_};
    return heap_.used();
  }

  [[nodiscard]] std::size_t held_bytes() const override {
    const std::scoped_lock lock{mutex_};
    return heap_.size() + launcher_.bytes();
  }

 private:
  /// It bounds the working memory. A GPU waits three times for each piece, so it gets long ones.
  static constexpr std::size_t piece_length = std::size_t{1} << (B::is_device ? 23 : 16);

  void begin(const RawTensor& tensor) {
    if (tensor.count != 0) B::check(space_, tensor.data);
    B::fence(space_);
    launcher_.reset();
  }

  /// The values of a piece as `T`: in the tensor itself, unless that has 16-bit floats.
  template <class T>
  Convert<T> stretch(const RawTensor& tensor, Element element, std::size_t first, std::size_t count,
                     bool inward) {
    void* const start = static_cast<std::byte*>(tensor.data) + first * size_of(element);
    T* const wide =
        element == element_kind<T> ? static_cast<T*>(start) : launcher_.template take<T>(count);
    return {start, wide, count, element, inward, true};
  }

  /// The job that moves the nonzero values to the launcher's memory, or back.
  template <class T>
  MoveMarked<T> mover(const StoredPiece& piece, std::span<T> values, bool inward) {
    const auto* const marks = reinterpret_cast<const std::uint32_t*>(piece.marks.data());
    const std::size_t words = divide_up(piece.count, std::size_t{32});
    int* const ends = launcher_.template take<int>(words);
    launcher_.run(CountMarks{marks, static_cast<int>(words), ends});
    return {values.data(), piece.count, marks, ends, launcher_.template take<T>(piece.count),
            inward};
  }

  template <class T>
  void encode(const CompressorView<T, Space>& stack, std::span<T> values, StoredPiece& piece) {
    const std::size_t words = divide_up(piece.count, std::size_t{32});
    auto* const marks = launcher_.template take<std::uint32_t>(words);
    auto* const totals = launcher_.template take<NonzeroTotals>(1);
    const auto found = collect_totals<3>(
        space_, std::as_writable_bytes(std::span{totals, 1}), [&](std::uint64_t* /*totals*/) {
          launcher_.run(MarkNonzeros<T>{values.data(), piece.count, marks, totals});
        });
    piece.nonzeros = found[0];
    piece.floor = MarkNonzeros<T>::floor_of({found[0], found[1], found[2]});
    if (piece.nonzeros == 0) return;
    if (has_marks(piece)) {
      piece.marks = heap_.take(4 * words);
      B::copy(space_, piece.marks.data(), marks, 4 * words);
      const MoveMarked<T> move = mover(piece, values, true);
      launcher_.run(move);
      values = {move.dense, piece.nonzeros};
    }
    MessageCoder<T, Space> coder{launcher_, {.operation = Operation::copy, .number = piece.number}};
    coder.through_adaptors(stack, values, {}, [&](const auto& last, std::span<const T> input) {
      piece.summary = coder.summarize(last, input);
      coder.with_codec(last, piece.summary, [&](const CodecView<T>& codec) {
        coder.encode(codec, input, [&](std::size_t size) {
          piece.message_bytes = size;
          return (piece.block = heap_.take(size)).data();
        });
      });
    });
  }

  template <class T>
  void decode(const CompressorView<T, Space>& stack, const StoredPiece& piece,
              std::span<T> values) {
    if (piece.nonzeros == 0) return B::clear(space_, values.data(), values.size_bytes());
    MoveMarked<T> move{};
    if (has_marks(piece)) {
      move = mover(piece, values, false);
      values = {move.dense, piece.nonzeros};
    }
    MessageCoder<T, Space> coder{launcher_, {.operation = Operation::copy, .number = piece.number}};
    coder.through_adaptors(stack, {}, values, [&](const auto& last, std::span<const T> /*input*/) {
      coder.with_codec(last, piece.summary, [&](const CodecView<T>& codec) {
        coder.decode(codec, piece.block.first(piece.message_bytes), values, true);
      });
    });
    if (piece.floor != 0)
      launcher_.run(RaiseTo<T>{values.data(), values.size(), static_cast<T>(piece.floor)});
    if (has_marks(piece)) launcher_.run(move);
  }

  static bool has_marks(const StoredPiece& piece) { return piece.nonzeros != piece.count; }

  mutable std::mutex mutex_;
  Space space_;
  Launcher<Space> launcher_{space_};
  BlockHeap<typename B::Memory> heap_;
  StoredPieces spare_;
  std::uint64_t number_ = 0;
};

}  // namespace qcomm::detail
