#pragma once

#include <qcomm/detail/registry/policies.hpp>
#include <qcomm/detail/registry/terms.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace qcomm::detail {

struct ChosenStack {
  ChosenCompressor compressor;
  ChosenReducer reducer;
};

inline InvalidArgument misplaced(std::string_view name) {
  return InvalidArgument{
      text("\"", name,
           "\" is unknown or out of place. A stack is [ef+][hadamard+]COMPRESSOR[/REDUCER]. ",
           "The compressors are none, fp16, bf16, block, qsgd, sparseqsgd, bounded, signs, "
           "lowrank, topk, ",
           "topk+fp16, topk+block and topk+signs; the reducers are scatter, ring, tree and "
           "hierarchical")};
}

inline BlockQuantizer read_block(Term& term) {
  BlockQuantizer block;
  term.read("bits", block.bits);
  term.read("rounding", block.rounding, {"subtractive", "stochastic", "nearest"});
  term.read("seed", block.seed);
  return block;
}

inline decltype(ChosenCompressor::last) read_compressor(Term& term) {
  if (term.is("none", "uncompressed")) return Uncompressed{};
  if (term.name() == "fp16") return Fp16{};
  if (term.name() == "bf16") return Bf16{};
  if (term.name() == "signs") return Signs{};
  if (term.is("block", "blockquantizer")) return read_block(term);
  if (term.is("qsgd", "globalqsgd")) {
    GlobalQsgd qsgd;
    term.read("bits", qsgd.bits);
    term.read("dithering", qsgd.dithering, {"linear", "exponential"});
    term.read("norm", qsgd.norm, {"max", "l2"});
    term.read("seed", qsgd.seed);
    return qsgd;
  }
  if (term.name() == "sparseqsgd") {
    SparseQsgd sparse;
    term.read("levels", sparse.levels);
    term.read("seed", sparse.seed);
    return sparse;
  }
  if (term.is("bounded", "errorbounded")) {
    ErrorBounded bounded;
    term.read("absolute", bounded.absolute);
    term.read("relative", bounded.relative);
    term.read("effort", bounded.effort, {"fast", "compact"});
    term.read("fill", bounded.fill);
    return bounded;
  }
  if (term.name() == "lowrank") {
    LowRank low;
    term.read("rank", low.rank);
    term.read("seed", low.seed);
    return low;
  }
  if (term.name() != "topk") throw misplaced(term.name());
  TopK top;
  term.read("fraction", top.fraction);
  return top;
}

inline decltype(ChosenCompressor::last) read_quantizer(const TopK& top, Term& term) {
  if (term.name() == "fp16") return Quantized{top, Fp16{}};
  if (term.name() == "signs") return Quantized{top, Signs{}};
  if (!term.is("block", "blockquantizer")) throw misplaced(term.name());
  return Quantized{top, read_block(term)};
}

inline ChosenReducer read_reducer(Term& term) {
  if (term.is("scatter", "scatterreduce")) return {ScatterReduce{}};
  if (term.name() == "ring") return {Ring{}};
  if (term.name() == "tree") {
    Tree tree;
    term.read("halving_from", tree.halving_from);
    return {tree};
  }
  if (term.name() != "hierarchical") throw misplaced(term.name());
  Hierarchical<> hierarchical;
  term.read("group_size", hierarchical.group_size);
  return {hierarchical};
}

inline ChosenCompressor read_compressors(std::string_view words) {
  ChosenCompressor chosen;
  bool has_last = false;
  for (const std::string_view part : split_at('+', words)) {
    Term term{part};
    if (const auto* const top = std::get_if<TopK>(&chosen.last)) {
      chosen.last = read_quantizer(*top, term);
    } else if (has_last) {
      throw misplaced(term.name());
    } else if (term.is("ef", "errorfeedback") && !chosen.feedback && !chosen.rotation) {
      chosen.feedback = true;
    } else if (term.name() == "hadamard" && !chosen.rotation) {
      auto& rotation = chosen.rotation.emplace();
      term.read("block", rotation.block);
      term.read("seed", rotation.seed);
    } else {
      chosen.last = read_compressor(term);
      has_last = true;
    }
    term.finish();
  }
  if (!has_last) throw misplaced(words);
  if (chosen.rotation && std::holds_alternative<LowRank>(chosen.last)) {
    throw InvalidArgument("hadamard cannot wrap lowrank, whose state needs a fixed basis");
  }
  return chosen;
}

inline ChosenStack parse_stack(std::string_view given) try {
  const std::string words = without_case_or_spaces(given);
  const std::vector<std::string_view> halves = split_at('/', words);
  if (halves.size() > 2) throw misplaced(halves[2]);
  ChosenStack stack{read_compressors(halves[0]), {}};
  if (halves.size() == 2) {
    Term term{halves[1]};
    stack.reducer = read_reducer(term);
    term.finish();
  }
  return stack;
} catch (const InvalidArgument& error) {
  throw InvalidArgument(text("in the stack \"", given, "\", ", error.what()));
}

}  // namespace qcomm::detail
