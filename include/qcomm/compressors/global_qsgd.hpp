#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <qcomm/detail/codecs/tiles/formats/qsgd.hpp>
#include <qcomm/detail/codecs/tiles/norms.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <span>
#include <string>

namespace qcomm {

enum class Dithering {
  linear,       ///< Even levels. Codes add exactly, but the ranks share the levels.
  exponential,  ///< Powers of two. Codes add at random, without bias; best on a shallow reducer.
};

enum class Norm { max, l2 };

/// Global-QSGD (Xin, Canini, Richtárik and Horváth, arXiv 2305.18627). All ranks scale by one norm,
/// so that codes add without being decoded. Unbiased. A NaN or an Inf makes the whole result NaN.
struct GlobalQsgd {
  static constexpr bool runs_on_device = true;

  int bits = 8;  ///< 4, 8 or 16.
  Dithering dithering = Dithering::linear;
  Norm norm = Norm::max;
  std::uint64_t seed = 0;

  using Summary = detail::Norms;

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

  static constexpr bool unbiased() { return true; }

  [[nodiscard]] std::string describe() const {
    return detail::text("GlobalQsgd(bits=", bits,
                        ", dithering=", dithering == Dithering::linear ? "linear" : "exponential",
                        ", norm=", norm == Norm::max ? "max" : "l2", ", seed=", seed, ")");
  }

  template <class Space, class T>
  [[nodiscard]] Summary summarize(const Space& space, std::span<const T> values,
                                  std::span<std::byte> scratch) const {
    return detail::measure_norms(space, values, norm == Norm::l2, scratch);
  }

  [[nodiscard]] Summary merge(const Summary& a, const Summary& b) const {
    return detail::merge_norms(a, b);
  }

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
