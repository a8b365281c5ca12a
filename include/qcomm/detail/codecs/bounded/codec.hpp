#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/bounded/add_boxes.hpp>
#include <qcomm/detail/codecs/bounded/box_codec.hpp>
#include <qcomm/detail/codecs/bounded/cube_message.hpp>
#include <qcomm/detail/codecs/bounded/earlier_bound.hpp>
#include <qcomm/detail/codecs/bounded/value_probe.hpp>
#include <span>

namespace qcomm::detail {

/// `ErrorBounded`, bound to a call and its grid.
template <class T>
class BoundedCodec : public BoxCodec<T> {
 public:
  using Requested = BoundedCodec;

  struct Settings {
    Quantizer<T> quantizer;
    std::optional<double> bound;
    ResidualCoding coding = ResidualCoding::packed;  ///< With `contexts`, it may interpolate too.
    CubeRules cubes;
    bool any_exception = false;  ///< In a reduction, on any rank.
    bool elementwise = false;    ///< The bound does not depend on the range.
    RangeRule rule;
    Survey survey;  ///< Empty unless values only move, on a grid that follows their range.
  };

  BoundedCodec(const Settings& settings, const Call& call)
      : BoxCodec<T>{"ErrorBounded", call, settings.coding == ResidualCoding::contexts},
        settings_{settings} {}

  [[nodiscard]] std::optional<double> bound() const { return settings_.bound; }

  /// Takes a grid that changes none of the values, if an earlier round trip has left them on one.
  template <class Space>
  void adapt_to(const Space& space, const SentValues<T>& sent) {
    if (sent.count() == 0 || settings_.survey.is_empty() || this->has_cubes()) return;
    Quantizer<T>& quantizer = settings_.quantizer;
    const std::optional<NarrowType>& narrow = this->request().narrow;
    ValueProbe<T, Space> probe{space, sent, narrow};
    const auto find_changed = [&](const Quantizer<T>& tried) { return probe.find_changed(tried); };
    if (narrow) {
      quantizer = earlier_narrow_quantizer(*narrow, quantizer, settings_.rule.share,
                                           settings_.survey, find_changed);
      return;
    }
    EarlierBoundSearch<T> search{settings_.rule, settings_.survey, quantizer.fill, sent,
                                 find_changed};
    quantizer = surveyed_quantizer(search.find(quantizer.bound), quantizer.fill, settings_.survey);
  }

  /// Exceptions cannot be added on the way without rounding, or a list that grows at every hop.
  [[nodiscard]] bool goes_straight_to_owner() const { return settings_.any_exception; }

  [[nodiscard]] bool elementwise() const { return settings_.elementwise; }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    if (count == 0) return 0;
    const BoxKind kind = this->call().operation == Operation::copy ? BoxKind::verbatim
                         : settings_.any_exception                 ? BoxKind::any
                                                                   : BoxKind::levels_only;
    const std::size_t tiles = this->most_tiles(count);
    const std::size_t empty = max_box_bytes<T>(0, kind);
    const std::size_t steps = this->has_cubes() ? tiles * own_step_bytes : 0;
    return size_entry(tiles) + steps + max_box_bytes<T>(count, kind) + (tiles - 1) * empty +
           overrun;
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    const BoxOptions options{settings_.coding, this->call().operation == Operation::copy};
    if (this->has_cubes()) {
      return this->template write<Cubes>(
          space, values.size(), piece, bytes, max_bytes(values.size()),
          [&](const TileQueue<T, Cubes>& tiles, int /*teams*/) {
            return EncodeCubes<T>{tiles,           settings_.quantizer,    settings_.coding,
                                  settings_.cubes, this->request().bounds, values.data(),
                                  bytes.data()};
          });
    }
    return this->template write<Boxes>(space, values.size(), piece, bytes, max_bytes(values.size()),
                                       [&](const TileQueue<T>& tiles, int /*teams*/) {
                                         return EncodeBoxes<T>{tiles, settings_.quantizer, options,
                                                               values.data(), bytes.data()};
                                       });
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    if (this->has_cubes()) {
      return this->template read<Cubes>(
          space, values.size(), piece, bytes, [&](const TileQueue<T, Cubes>& tiles, int /*teams*/) {
            return DecodeCubes<T>{tiles, bytes.data(), bytes.size(), values.data()};
          });
    }
    const bool mean = this->call().operation == Operation::mean;
    const double gain = mean ? static_cast<double>(this->call().ranks) / piece.contributors : 1;
    this->template read<Boxes>(
        space, values.size(), piece, bytes, [&](const TileQueue<T>& tiles, int /*teams*/) {
          return DecodeBoxes<T>{tiles, bytes.data(), bytes.size(), values.data(), gain};
        });
  }

  template <class Space>
  [[nodiscard]] std::size_t merge(const Space& space, const Merge<T>& step) const {
    const Piece piece{.scratch = step.scratch, .status = step.status};
    if (step.sources.empty() && !step.seal) return encode(space, piece, step.values, step.out);
    if (settings_.any_exception && !step.seal) {
      throw InvalidArgument("ErrorBounded: these values must go straight to their owner");
    }
    return this->template write<Boxes>(
        space, step.values.size(), piece, step.out, max_bytes(step.values.size()),
        [&](const TileQueue<T>& tiles, int teams) {
          return AddBoxes<T>{
              .tiles = tiles,
              .quantizer = settings_.quantizer,
              .options = {settings_.coding, step.seal},
              .values = step.values.data(),
              .messages = step.messages,
              .stride = step.stride,
              .out = step.out.data(),
              .readers = reinterpret_cast<ExceptionReader<T>*>(tiles.scratch + teams),
              .sources = static_cast<int>(step.sources.size()),
              .divisor = this->call().operation == Operation::mean ? this->call().ranks : 1,
              .seal = step.seal,
              .expects_exceptions = settings_.any_exception};
        });
  }

 private:
  Settings settings_;
};

}  // namespace qcomm::detail
