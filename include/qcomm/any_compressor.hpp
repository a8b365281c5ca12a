#pragma once

// Not part of qcomm.hpp: a file that uses an AnyCompressor compiles every built-in compressor,
// unless it links qcomm::compiled.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <functional>
#include <memory>
#include <qcomm/detail/registry/parse.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace qcomm {

/// A compressor that is chosen at run time, for any collective or stream. It gives the bits, the
/// streams and the saved state of the same stack written as types. Copies are cheap.
///
/// A stack that would not compile in some place, such as `"lowrank"` in an `AllGather`, makes that
/// collective's constructor or that stream's function throw `InvalidArgument`.
class AnyCompressor {
 public:
  static constexpr bool staged = true;          ///< See `StagedCompressor`.
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  /// Makes the compressor `"none"`, which sends values as they are.
  AnyCompressor() : AnyCompressor{"none"} {}

  /// Reads a string such as `"block(4)"` or `"ef + hadamard + block(bits=2, seed=7)"`, or the
  /// `describe()` of any built-in stack. It throws `InvalidArgument`, with the valid names, for one
  /// that it cannot read. docs/training-loops.md lists the names.
  explicit AnyCompressor(std::string_view stack)
      : AnyCompressor{detail::Parser<AnyCompressor>::read_compressor(stack)} {}

  /// Holds a copy of any compressor. One of your own is compiled here, for float and double on the
  /// default host and device spaces.
  template <class C>
    requires(!detail::ChosenAtRunTime<C>) && (Compressor<C, float> || Compressor<C, double>)
  explicit AnyCompressor(C compressor)
      : AnyCompressor{detail::Parser<AnyCompressor>::hold(std::move(compressor))} {}

  // Moving copies, so that no compressor is ever empty.
  AnyCompressor(const AnyCompressor&) = default;             ///< Shares the compressor.
  AnyCompressor& operator=(const AnyCompressor&) = default;  ///< Shares the compressor.
  ~AnyCompressor() = default;

  /// Returns what the same stack written as types returns.
  [[nodiscard]] std::string describe() const { return chosen_->description; }

  /// Throws `InvalidArgument` if a setting does not suit the call.
  void validate(const Call& call) const { chosen_->validate(call); }

  /// Whether the expected result of a reduction is the exact one.
  [[nodiscard]] bool unbiased() const { return chosen_->unbiased; }

  /// Whether calls depend on earlier ones.
  [[nodiscard]] bool keeps_state() const { return chosen_->keeps_state; }

  /// Whether some finite values mark missing data, as a fill value does.
  [[nodiscard]] bool has_markers() const { return chosen_->has_markers; }

  /// Whether it works on each message under `SemiAsync`. See `StagedCompressor`.
  [[nodiscard]] bool applies_per_message() const { return chosen_->applies_per_message; }

  /// Hands the stage to the compressor that it holds, and returns that one's bound.
  template <class Stage>
  std::optional<double> run(Stage& stage) const {
    return stage.run(*this);
  }

 private:
  friend class detail::Chosen;
  friend class detail::Parser<AnyCompressor>;

  explicit AnyCompressor(std::shared_ptr<const detail::Chosen> chosen)
      : chosen_{std::move(chosen)} {}

  std::shared_ptr<const detail::Chosen> chosen_;
};

/// What a string says about one registered compressor: the settings in its parentheses, and for an
/// adaptor, the stack that follows it.
class CompressorSettings : public detail::Term {
 public:
  /// Returns the compressor that an adaptor wraps: the stack after its `+`, or else its first
  /// setting. Call it before `read`. It throws `InvalidArgument` if there is neither.
  AnyCompressor compressor() { return detail::Parser<AnyCompressor>::read_inner(*this); }

 private:
  friend class detail::Parser<AnyCompressor>;

  CompressorSettings(std::string_view term, std::optional<std::string_view> rest, int depth)
      : detail::Term{term}, rest_{rest}, depth_{depth} {}

  std::optional<std::string_view> rest_;
  int depth_;
  bool wraps_state_ = false;
};

/// Gives a compressor of your own a name for strings, in this process. `maker` is the compressor
/// itself, or a function that takes `CompressorSettings&` and returns one. The compressor is
/// compiled here for float and double, on the default host and device spaces and on any other
/// `Spaces`.
///
/// A name is a letter and then letters, digits or `_`, and case does not matter. It throws
/// `InvalidArgument` for any other, and for a name that is built in. Registering a name again
/// replaces its compressor for strings that are read later. Any thread may call it.
template <class... Spaces, class Maker>
void register_compressor(std::string_view name, Maker maker) {
  using Parser = detail::Parser<AnyCompressor>;
  if constexpr (std::is_invocable_v<const Maker&, CompressorSettings&>) {
    Parser::add(name, "", [maker](CompressorSettings& settings) {
      return Parser::hold<Spaces...>(maker(settings));
    });
  } else {
    static_assert(Compressor<Maker, float> || Compressor<Maker, double>,
                  "register_compressor takes a compressor, or a function that makes one from "
                  "qcomm::CompressorSettings&.");
    const AnyCompressor held = Parser::hold<Spaces...>(std::move(maker));
    Parser::add(name, held.describe(), [held](CompressorSettings& /*settings*/) { return held; });
  }
}

}  // namespace qcomm

#ifdef QCOMM_COMPILED
#include <qcomm/compiled/instances.hpp>

namespace qcomm::detail {
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_ANY, extern template)
extern template class Parser<AnyCompressor>;
}  // namespace qcomm::detail
#endif
