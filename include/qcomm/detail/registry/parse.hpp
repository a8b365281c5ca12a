#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <qcomm/detail/registry/chosen.hpp>
#include <qcomm/detail/registry/terms.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace qcomm {
class CompressorSettings;
}  // namespace qcomm

namespace qcomm::detail {

/// Turns strings into compressors, and knows the names that users have registered. It is a template
/// because `AnyCompressor` is incomplete here, and so that `qcomm::compiled` can hold its members.
template <class Any, class Words = CompressorSettings>
class Parser {
 public:
  using Maker = std::function<Any(Words&)>;

  static Any read_compressor(std::string_view given);

  /// The same for words without case or spaces, whose errors do not quote the whole string.
  static Any read_stack(std::string_view words, int depth = 0);

  static Any read_inner(Words& term);

  /// `description` is a second way to name it, or empty.
  static void add(std::string_view name, const std::string& description, Maker maker);

  /// An error that goes on to list the valid names.
  static InvalidArgument with_names(const std::string& problem);

  static InvalidArgument unknown(std::string_view name) {
    return with_names(text("\"", name.substr(0, 100), "\" is unknown or out of place"));
  }

  template <class... Spaces, class C>
  static Any hold(C compressor) {
    if constexpr (ChosenAtRunTime<C>) {
      return compressor;
    } else if constexpr (BuiltIn<Any>::template has<C>) {
      return Any{std::shared_ptr<const Chosen>{
          static_cast<const Chosen*>(new ChosenAs<C>{std::move(compressor)})}};
    } else {
      return Any{std::make_shared<const ChosenAs<C, Kokkos::DefaultHostExecutionSpace,
                                                 Kokkos::DefaultExecutionSpace, Spaces...>>(
          std::move(compressor))};
    }
  }

 private:
  struct Entry {
    std::string name;
    std::string description;
    Maker maker;
  };

  struct Registry {
    std::mutex mutex;
    std::vector<Entry> entries;
  };

  static constexpr int deepest = 16;

  static Registry& registry();
  static Maker registered(std::string_view words, bool by_description);
  static std::optional<Any> read_adaptor(Words& term);
  static std::optional<Any> read_codec(Words& term);

  template <class S>
  static Any quantized(const S& sparsifier, const Any& quantizer) {
    std::optional<Any> made;
    [&]<class... Qs>(TypeList<Qs...> /*quantizers*/) {
      const auto wrap = [&](const auto* found) {
        if (found != nullptr) made = hold(Quantized{sparsifier, *found});
      };
      (wrap(Chosen::of(quantizer).template as<Qs>()), ...);
    }(TypeList<Uncompressed, Fp16, Bf16, BlockQuantizer, Signs>{});
    if (made) return *made;
    throw with_names(text(std::is_same_v<S, TopK> ? "topk" : "nofm",
                          "'s values can go through none, fp16, bf16, block or signs, but not ",
                          quantizer.describe()));
  }
};

/// Whether users may not register this name. The list must never grow: a program may have taken the
/// name of a compressor that is added later, and then keeps it.
inline bool is_reserved(std::string_view name) {
  constexpr std::string_view names =
      " ef errorfeedback hadamard topk quantized none uncompressed fp16 bf16 signs block "
      "blockquantizer qsgd globalqsgd sparseqsgd bounded errorbounded frequency frequencyaware "
      "lowrank scatter scatterreduce ring tree hierarchical ";
  return names.find(text(" ", name, " ")) != std::string_view::npos;
}

template <class Any, class Words>
Any Parser<Any, Words>::read_compressor(std::string_view given) try {
  const std::string words = without_case_or_spaces(given);
  std::optional<std::string_view> rest = words;
  const std::string_view stack = take_until('/', rest);
  if (rest) throw InvalidArgument("a compressor has no reducer; give that to the collective");
  return read_stack(stack);
} catch (const InvalidArgument& error) {
  throw InvalidArgument(text("in the stack \"", given.substr(0, 400), "\", ", error.what()));
}

template <class Any, class Words>
Any Parser<Any, Words>::read_stack(std::string_view words, int depth) {  // NOLINT(*-no-recursion)
  if (depth == deepest)
    throw InvalidArgument(text("a stack has at most ", deepest, " compressors"));
  std::optional<std::string_view> rest = words;
  const std::string_view first = take_until('+', rest);
  const Maker described =
      is_reserved(first.substr(0, first.find('('))) ? nullptr : registered(first, true);
  Words term{described ? std::string_view{} : first, rest, depth};
  const Maker maker = described ? described : registered(term.name(), false);
  std::optional<Any> made = maker ? maker(term) : read_adaptor(term);
  if (!made) made = read_codec(term);
  if (!made) throw unknown(term.name());
  if (term.wraps_state_ && !made->keeps_state()) {
    throw InvalidArgument(text(
        term.name(), " wraps a compressor with state, so it needs a keeps_state() that says so"));
  }
  term.finish();
  if (term.rest_) throw unknown(take_until('+', term.rest_));
  return *made;
}

template <class Any, class Words>
Any Parser<Any, Words>::read_inner(Words& term) {  // NOLINT(*-no-recursion)
  const auto stack = term.rest_ ? std::exchange(term.rest_, std::nullopt) : term.take_stack();
  if (!stack) {
    throw with_names(
        text(term.name(), " needs a compressor, as in \"", term.name(), "+block(8)\""));
  }
  const Any inner = read_stack(*stack, term.depth_ + 1);
  term.wraps_state_ = inner.keeps_state();
  return inner;
}

template <class Any, class Words>
std::optional<Any> Parser<Any, Words>::read_adaptor(Words& term) {  // NOLINT(*-no-recursion)
  if (term.is("ef", "errorfeedback")) {
    const Any inner = read_inner(term);
    if (Chosen::of(inner).feeds_back) {
      throw with_names("one ef keeps every error of a stack; leave the second one out");
    }
    return hold(ErrorFeedback<Any>{inner});
  }
  if (term.is("hadamard")) {
    Hadamard<Any> rotation{read_inner(term)};
    if (rotation.compressor.keeps_state()) {
      throw with_names("hadamard cannot wrap lowrank or ef, whose state needs a fixed basis");
    }
    term.read("block", rotation.block);
    term.read("seed", rotation.seed);
    return hold(rotation);
  }
  if (term.is("quantized")) {
    const Any first = read_stack(term.take_stack().value_or(""), term.depth_ + 1);
    if (const auto* const top = Chosen::of(first).template as<TopK>())
      return quantized(*top, read_inner(term));
    if (const auto* const some = Chosen::of(first).template as<NOfM>())
      return quantized(*some, read_inner(term));
    throw InvalidArgument("quantized takes a topk or a nofm first");
  }
  if (term.is("topk")) {
    TopK top;
    term.read("fraction", top.fraction);
    return term.rest_ ? quantized(top, read_inner(term)) : hold(top);
  }
  if (!term.is("nofm")) return std::nullopt;
  NOfM some;
  term.read("n", some.n);
  term.read("m", some.m);
  return term.rest_ ? quantized(some, read_inner(term)) : hold(some);
}

template <class Any, class Words>
std::optional<Any> Parser<Any, Words>::read_codec(Words& term) {
  if (term.is("none", "uncompressed")) return hold(Uncompressed{});
  if (term.is("lossless")) return hold(Lossless{});
  if (term.is("fp32")) return hold(Fp32{});
  if (term.is("fp16")) return hold(Fp16{});
  if (term.is("bf16")) return hold(Bf16{});
  if (term.is("signs")) return hold(Signs{});
  if (term.is("block", "blockquantizer")) {
    BlockQuantizer block;
    term.read("bits", block.bits);
    term.read("rounding", block.rounding, {"subtractive", "stochastic", "nearest"});
    term.read("seed", block.seed);
    return hold(block);
  }
  if (term.is("adaptive", "adaptivequantizer")) {
    AdaptiveQuantizer adaptive;
    term.read("bits", adaptive.bits);
    term.read("seed", adaptive.seed);
    term.read("group", adaptive.group);
    return hold(adaptive);
  }
  if (term.is("qsgd", "globalqsgd")) {
    GlobalQsgd qsgd;
    term.read("bits", qsgd.bits);
    term.read("dithering", qsgd.dithering, {"linear", "exponential"});
    term.read("norm", qsgd.norm, {"max", "l2"});
    term.read("seed", qsgd.seed);
    return hold(qsgd);
  }
  if (term.is("sparseqsgd")) {
    SparseQsgd sparse;
    term.read("levels", sparse.levels);
    term.read("seed", sparse.seed);
    return hold(sparse);
  }
  if (term.is("bounded", "errorbounded")) {
    ErrorBounded bounded;
    term.read("absolute", bounded.absolute);
    term.read("relative", bounded.relative);
    term.read("effort", bounded.effort, {"fast", "compact", "smallest"});
    term.read("fill", bounded.fill);
    term.read("pointwise", bounded.pointwise);
    term.read("psnr", bounded.psnr);
    return hold(bounded);
  }
  if (term.is("frequency", "frequencyaware")) {
    FrequencyAware rows;
    term.read("cold", rows.cold);
    term.read("hot", rows.hot);
    term.read("scale", rows.scale, {"table", "absolute"});
    term.read("loose_start", rows.loose_start);
    term.read("tighten_steps", rows.tighten_steps);
    term.read("effort", rows.effort, {"fast", "compact"});
    term.read("counters", rows.counters);
    term.read("half_life", rows.half_life);
    term.read("seed", rows.seed);
    return hold(rows);
  }
  if (!term.is("lowrank")) return std::nullopt;
  LowRank low;
  term.read("rank", low.rank);
  term.read("seed", low.seed);
  return hold(low);
}

template <class Any, class Words>
InvalidArgument Parser<Any, Words>::with_names(const std::string& problem) {
  std::string own;
  const std::scoped_lock lock{registry().mutex};
  for (const Entry& entry : registry().entries) own += ", " + entry.name;
  return InvalidArgument{text(
      problem, ". A stack is [ef+][hadamard+]COMPRESSOR[/REDUCER]. ",
      "The compressors are none, fp16, bf16, block, qsgd, sparseqsgd, bounded, frequency, signs, "
      "lossless, fp32, adaptive, nofm, lowrank, topk, topk+fp16, topk+bf16, topk+block, topk+signs",
      own, "; the reducers are scatter, ring, tree and hierarchical")};
}

template <class Any, class Words>
void Parser<Any, Words>::add(std::string_view name, const std::string& description, Maker maker) {
  Entry entry{without_case_or_spaces(name), without_case_or_spaces(description), std::move(maker)};
  if (entry.name.size() != name.size() || entry.name.empty() || entry.name[0] < 'a' ||
      entry.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    throw InvalidArgument(text("register_compressor: the name is \"", name,
                               "\"; use a letter, and then letters, digits or _"));
  }
  if (is_reserved(entry.name)) {
    throw InvalidArgument(
        text("register_compressor: \"", name, "\" is built in; use another name"));
  }
  const std::scoped_lock lock{registry().mutex};
  std::erase_if(registry().entries, [&](const Entry& old) { return old.name == entry.name; });
  registry().entries.push_back(std::move(entry));
}

template <class Any, class Words>
typename Parser<Any, Words>::Registry& Parser<Any, Words>::registry() {
  static auto* const all = new Registry;  // Outlives static destructors.
  return *all;
}

template <class Any, class Words>
typename Parser<Any, Words>::Maker Parser<Any, Words>::registered(std::string_view words,
                                                                  bool by_description) {
  const std::scoped_lock lock{registry().mutex};
  for (const Entry& entry : registry().entries) {
    if (!words.empty() && (by_description ? entry.description : entry.name) == words)
      return entry.maker;
  }
  return nullptr;
}

}  // namespace qcomm::detail
