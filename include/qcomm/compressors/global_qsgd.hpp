#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <qcomm/detail/codecs/block/qsgd.hpp>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <span>
#include <string>

namespace qcomm {

/// How `GlobalQsgd` spaces the levels to which it rounds.
enum class Dithering {
  linear,  ///< Evenly. Codes add exactly, but each of P ranks gets only 1/P of the levels.
  /// By powers of two. Each addition rounds at random, without bias, so a reducer with few
  /// additions in a row is best.
  exponential,
};

/// The norm of all ranks' values by which `GlobalQsgd` scales: the largest magnitude, or L2.
enum class Norm { max, l2 };

/// Global-QSGD (Xin, Canini, Richtárik and Horváth, arXiv 2305.18627). All ranks scale by one norm,
/// so that codes add without being decoded. Unbiased. A NaN or an Inf makes the whole result NaN.
struct GlobalQsgd {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  int bits = 8;                             ///< The bits sent for each value: 4, 8 or 16.
  Dithering dithering = Dithering::linear;  ///< How the levels are spaced.
  Norm norm = Norm::max;                    ///< The norm by which values are scaled.
  std::uint64_t seed = 0;                   ///< Seeds the random rounding.

  using Summary = detail::Norms;  ///< The norms that the ranks combine before they encode.

  /// Throws `InvalidArgument` for a setting out of range, or if `bits` is too few for the number of
  /// ranks (linear dithering) or for the reducer's depth (exponential dithering).
  void validate(const Call& call) const {
    using detail::text;
    if (bits != 4 && bits != 8 && bits != 16) {
      throw InvalidArgument(text("GlobalQsgd: bits is ", bits, "; use 4, 8 or 16"));
    }
    if (dithering != Dithering::linear && dithering != Dithering::exponential) {
      throw InvalidArgument(text("GlobalQsgd: dithering is ", static_cast<int>(dithering),
                                 "; use linear or exponential"));
    }
    if (norm != Norm::max && norm != Norm::l2) {
      throw InvalidArgument(
          text("GlobalQsgd: norm is ", static_cast<int>(norm), "; use max or l2"));
    }
    if (dithering == Dithering::linear && terms(call) > largest_code()) {
      refuse(call.ranks, text("linear dithering over ", call.ranks, " ranks"), "");
    }
    if (dithering == Dithering::exponential && call.depth + 1 > largest_code()) {
      refuse(call.depth + 1, text("exponential dithering, ", call.depth, " additions deep,"),
             "a shallower reducer or ");
    }
  }

  static constexpr bool unbiased() { return true; }  ///< The expected result is the exact one.

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("GlobalQsgd(bits=", bits,
                        ", dithering=", dithering == Dithering::linear ? "linear" : "exponential",
                        ", norm=", norm == Norm::max ? "max" : "l2", ", seed=", seed, ")");
  }

  /// Returns the norms of this rank's values. See `SummarizingCompressor`.
  template <class Space, class T>
  [[nodiscard]] Summary summarize(const Space& space, std::span<const T> values,
                                  std::span<std::byte> scratch) const {
    return detail::measure_norms(space, values, norm == Norm::l2, scratch);
  }

  /// Returns the norms of two sets of values together.
  [[nodiscard]] Summary merge(const Summary& a, const Summary& b) const {
    return detail::merge_norms(a, b);
  }

  /// Returns the `Codec` for one call, given all ranks' norms. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] auto codec(const Call& call, const Summary& summary) const {
    validate(call);

    const int top = call.depth + 1;
    const int span = std::min(largest_code() - top, detail::Float<T>::bias - 1);
    const detail::QsgdFormat<T> format{.random = Random{seed}.fork(call.number),
                                       .bits = bits,
                                       .is_linear = dithering == Dithering::linear,
                                       .mean = call.operation == Operation::mean,
                                       .norm = detail::scale_of<T>(summary, norm == Norm::l2),
                                       .linear = {.levels = largest_code() / terms(call)},
                                       .exponential = {.top = top, .span = span}};
    return detail::TileCodec<detail::QsgdFormat<T>, detail::AddCodesKernel>{format, call};
  }

 private:
  static int terms(const Call& call) { return call.operation == Operation::copy ? 1 : call.ranks; }

  [[nodiscard]] int largest_code() const { return (1 << (bits - 1)) - 1; }

  [[noreturn]] void refuse(int code, const std::string& what, const char* alternative) const {
    const int needed = static_cast<int>(std::bit_width(static_cast<unsigned>(code))) + 1;
    const char* wider = needed <= 8 ? "bits = 8" : "bits = 16";
    throw InvalidArgument{detail::text("GlobalQsgd: ", what, " needs ", needed, " bits, not ", bits,
                                       "; use ", alternative,
                                       needed <= 16 ? wider : "BlockQuantizer")};
  }
};

}  // namespace qcomm
