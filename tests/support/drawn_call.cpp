#include "support/drawn_call.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <map>
#include <numeric>
#include <stdexcept>

namespace qcomm::test {
namespace {

struct Candidate {
  std::string compressor;
  double error;  ///< See `DrawnCall::error`.
  bool suits_deadline;
};

// The errors are those of docs/guarantees.md and docs/stacks.md. For a rotation or a projection
// they allow that one value gets the error of very many.
const std::vector<Candidate> candidates{{"none", 0, true},
                                        {"fp16", 0x1p-11, true},
                                        {"bf16", 0x1p-8, true},
                                        {"block(8)", 1. / 255, true},
                                        {"block(4)", 1. / 15, true},
                                        {"block(8,nearest)", 1. / 254, true},
                                        {"block(4,stochastic)", 1. / 7, true},
                                        {"hadamard(64)+block(8)", 64. / 255, true},
                                        {"hadamard+none", 1e-5, true},
                                        {"signs", 1, true},
                                        {"qsgd(16)", 0x1p-11, false},
                                        {"qsgd(8,exponential)", 1, false},
                                        {"bounded(relative=0.001)", 0.002, false},
                                        {"bounded(0.00001)", 0.001, false},
                                        {"bounded(relative=0.01,effort=compact)", 0.02, false},
                                        {"bounded(relative=0.01,effort=smallest)", 0.02, false},
                                        {"bounded(pointwise=0.01)", 0.01, false},
                                        {"frequency", 0.1, false},
                                        {"sparseqsgd(4096)", 0.1, false},
                                        {"topk(1)", 0, false},
                                        {"topk(0.3)", 1, false},
                                        {"topk(0.3)+block(8)", 1, false},
                                        {"hadamard(16)+topk(0.5)", 4, false},
                                        {"lowrank(2)", 100, false},
                                        {"fp32", 0x1p-24, true},
                                        {"lossless", 0, false},
                                        {"adaptive(8.25,group=512)", 64. / 255, true},
                                        {"adaptive(12.25)", 64. / 4095, false},
                                        {"nofm(4,4)", 0, true},
                                        {"nofm(2,4)", 1, true},
                                        {"nofm(3,8)+block(8)", 1, true}};

std::size_t draw_extent(Dice& dice) {
  if (dice.one_in(12)) return 0;
  return dice.one_in(4) ? dice.pick<std::size_t>({1, 2, 16, 64}) : 1 + dice.below(30);
}

Extents draw_tensor(Dice& dice) {
  if (dice.one_in(40)) return {dice.below(300), dice.below(100)};
  if (dice.one_in(4)) return {dice.pick<std::size_t>({1, 3, 127, 128, 129, 1025}), 1};
  return {draw_extent(dice), draw_extent(dice)};
}

/// Cuts `count` into so many parts, of which some may be empty.
std::vector<int> draw_counts(Dice& dice, std::size_t count, std::size_t parts) {
  std::vector<int> ends(parts, static_cast<int>(count));
  for (std::size_t p = 1; p < parts; ++p) {
    const std::size_t end = dice.one_in(6) ? dice.below(2) * count : dice.below(count + 1);
    ends[p] = static_cast<int>(end);
  }
  std::ranges::sort(ends);
  std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
  return ends;
}

/// Any layout of this form and type for so many values.
Layout draw_layout_for(Dice& dice, Layout like, const std::vector<int>& counts) {
  const auto count = static_cast<std::size_t>(std::accumulate(counts.begin(), counts.end(), 0));
  like.tensors.clear();
  like.is_left = dice.one_in(2);
  for (const int length :
       draw_counts(dice, count, like.form == Form::list ? 1 + dice.below(3) : 1)) {
    const std::size_t columns = std::gcd(static_cast<std::size_t>(length), 1 + dice.below(12));
    like.tensors.push_back({static_cast<std::size_t>(length) / columns, columns});
  }
  return like;
}

void draw_stack(Dice& dice, DrawnCall& call) {
  const bool is_allreduce = call.kind == Kind::allreduce;
  Candidate chosen = dice.pick(candidates);
  while ((!is_allreduce && chosen.compressor.starts_with("lowrank")) ||
         (call.reduces() && chosen.compressor.starts_with("bounded(pointwise")))
    chosen = dice.pick(candidates);
  std::vector<std::string> reducers{"scatter", "ring", "tree", "tree(0)", "hierarchical(2)"};
  if (is_allreduce) reducers.emplace_back("hierarchical(3,within=none)");
  if (is_allreduce && chosen.suits_deadline) reducers.insert(reducers.end(), 2, "deadline");
  call.stack = dice.one_in(3) ? "ef+" : "";
  call.stack += chosen.compressor + "/" + dice.pick(reducers);
  call.error = chosen.error;
}

void draw_inputs(Dice& dice, DrawnCall& call) {
  Layout layout{.form = dice.pick<Form>({Form::span, Form::view, Form::list, Form::list}),
                .type = dice.pick<Type>({Type::float32, Type::float64, Type::bfloat16})};
  const bool are_alike = call.kind != Kind::all_gather && call.kind != Kind::all_to_all;
  for (DrawnCall::Rank& rank : call.ranks) {
    if (!are_alike || &rank == call.ranks.data()) {
      layout.tensors.resize(layout.form == Form::list ? dice.below(6) : 1);
      for (Extents& tensor : layout.tensors) tensor = draw_tensor(dice);
    }
    layout.is_left = dice.one_in(2);
    rank.input = layout;
    std::vector<double>& values = call.inputs.emplace_back();
    for (std::size_t t = 0; t < layout.tensors.size(); ++t) {
      if (t == call.scales.size()) call.scales.push_back(dice.pick<double>({0, 0x1p-6, 1, 1, 64}));
      for (std::size_t i = 0; i < layout.tensors[t].count(); ++i)
        values.push_back(rounded(call.scales[t] * dice.signed_unit(), layout.type));
    }
  }
}

void draw_outputs(Dice& dice, DrawnCall& call) {
  const std::size_t size = call.ranks.size();
  Settings shared{.operation = dice.one_in(2) ? Operation::sum : Operation::mean,
                  .root = static_cast<int>(dice.below(size)),
                  .options = {.slot = dice.below(3)}};
  if (call.kind == Kind::reduce_scatter)
    shared.counts = draw_counts(dice, call.inputs[0].size(), size);
  for (std::size_t r = 0; r < size && call.kind == Kind::all_gather; ++r)
    shared.counts.push_back(static_cast<int>(call.inputs[r].size()));
  for (DrawnCall::Rank& rank : call.ranks) {
    rank.settings = shared;
    rank.settings.is_started = dice.one_in(3);
    if (call.kind == Kind::all_to_all)
      rank.settings.counts = draw_counts(dice, rank.input.count(), size);
  }
  for (std::size_t r = 0; r < size; ++r) {
    auto& [input, output, settings] = call.ranks[r];
    output = input;
    output.is_left = dice.one_in(2);
    if (call.kind == Kind::reduce_scatter)
      output = draw_layout_for(dice, input, {shared.counts[r]});
    if (call.kind == Kind::all_gather) output = draw_layout_for(dice, input, shared.counts);
    if (call.kind != Kind::all_to_all) continue;
    for (const DrawnCall::Rank& sender : call.ranks)
      settings.receive_counts.push_back(sender.settings.counts[r]);
    output = draw_layout_for(dice, input, settings.receive_counts);
  }
}

std::size_t start_of(const std::vector<int>& counts, std::size_t part) {
  return static_cast<std::size_t>(std::accumulate(counts.data(), counts.data() + part, 0));
}

}  // namespace

DrawnCall::DrawnCall(Dice& dice)
    : kind{dice.pick<Kind>({Kind::allreduce, Kind::allreduce, Kind::reduce_scatter,
                            Kind::all_gather, Kind::broadcast, Kind::all_to_all})},
      in_place{kind == Kind::broadcast || (kind == Kind::allreduce && dice.one_in(2))},
      message_bytes{dice.pick<std::size_t>({0, 0, 1024, 4096})},
      ranks(1 + dice.below(dice.one_in(12) ? 12 : 5)) {
  draw_stack(dice, *this);
  draw_inputs(dice, *this);
  draw_outputs(dice, *this);
}

std::string DrawnCall::describe() const {
  const auto name = [](const auto& names, auto value) {
    return names.at(static_cast<std::size_t>(value));
  };
  const auto& [input, output, settings] = ranks[0];
  std::string words = detail::text(
      name(std::array{"Allreduce", "ReduceScatter", "AllGather", "Broadcast", "AllToAll"}, kind),
      settings.operation == Operation::mean && reduces() ? " (mean) " : " ", stack, " on ", size(),
      " ranks, of which the first has a ", name(std::array{"span", "View", "list"}, input.form),
      " of ", name(std::array{"float", "double", "bf16"}, input.type));
  for (const auto [rows, columns] : input.tensors) words += detail::text(" ", rows, "x", columns);
  return words;
}

bool DrawnCall::reduces() const { return kind == Kind::allreduce || kind == Kind::reduce_scatter; }

Buffers<DrawnCall::Expected> DrawnCall::expect(const Buffers<double>& values) const {
  Buffers<Expected> given(ranks.size());
  for (std::size_t r = 0; r < ranks.size(); ++r) {
    const std::vector<Extents>& tensors = ranks[r].input.tensors;
    for (std::size_t t = 0; t < tensors.size(); ++t) {
      for (std::size_t i = 0; i < tensors[t].count(); ++i)
        given[r].push_back({values[r][given[r].size()], scales[t]});
    }
  }
  for (std::size_t i = 0; i < given[0].size() && reduces(); ++i) {
    for (std::size_t r = 1; r < ranks.size(); ++r) given[0][i].exact += given[r][i].exact;
    if (ranks[0].settings.operation == Operation::mean) given[0][i].exact /= size();
  }
  Buffers<Expected> results(ranks.size());
  for (std::size_t r = 0; r < ranks.size(); ++r) {
    const auto take = [&](std::size_t from, bool only_own_part) {
      const std::vector<int>& counts = ranks[from].settings.counts;
      const Expected* const first = given[from].data();
      results[r].insert(results[r].end(), first + (only_own_part ? start_of(counts, r) : 0),
                        first + (only_own_part ? start_of(counts, r + 1) : given[from].size()));
    };
    if (reduces()) {
      take(0, kind == Kind::reduce_scatter);
    } else if (kind == Kind::broadcast) {
      take(static_cast<std::size_t>(ranks[0].settings.root), false);
    } else {
      for (std::size_t from = 0; from < ranks.size(); ++from) take(from, kind == Kind::all_to_all);
    }
  }
  return results;
}

double DrawnCall::rounding(const Expected& expected) const {
  const bool sums = reduces() && ranks[0].settings.operation == Operation::sum;
  const Type type = ranks[0].input.type;
  const double of_addition = type == Type::float64 ? 0x1p-52 : 0x1p-23;
  return (sums ? size() : 1) * expected.scale *
         ((reduces() ? size() * of_addition : 0) + (type == Type::bfloat16 ? 0x1p-8 : 0));
}

double DrawnCall::tolerance(const Expected& expected) const {
  // A sum has an encoding for each rank, of partial sums that earlier errors may have enlarged.
  const bool sums = ranks[0].settings.operation == Operation::sum;
  const int weight = !reduces() ? 1 : 2 * size() * (sums ? size() : 1);
  return (size() > 1 ? 2 * error : 0) * weight * expected.scale;
}

DrawnBuffers::DrawnBuffers(const DrawnCall::Rank& rank, bool in_place)
    : in_place_{in_place},
      marks_(rank.output.count(), 7),
      input_{rank.input, std::vector<double>(rank.input.count())},
      output_{rank.output, marks_} {}

void DrawnBuffers::fill(const std::vector<double>& values) {
  input_.assign(values);
  output_.assign(marks_);
}

Outcome DrawnBuffers::call(NamedCollective& collective, const Settings& settings) {
  return collective.call(settings, input_, in_place_ ? input_ : output_);
}

void require(bool holds, const std::string& claim) {
  if (!holds) throw std::logic_error{"It is not true that " + claim};
}

int run_draws(int argc, char** argv, std::uint64_t default_draws,
              const std::function<std::string(const DrawnCall&, Dice&)>& check) {
  const std::uint64_t draws = argc > 1 ? std::stoull(argv[1]) : default_draws;
  const std::uint64_t first = argc > 2 ? std::stoull(argv[2]) : 0;
  std::map<std::string, std::uint64_t> counts;
  for (std::uint64_t seed = first; seed < first + draws; ++seed) {
    Dice dice{seed};
    const DrawnCall call{dice};
    try {
      ++counts[check(call, dice)];
    } catch (const std::exception& error) {
      ++counts["FAILED"];
      std::cerr << "Seed " << seed << ", " << call.describe() << ": " << error.what() << '\n';
    }
  }
  for (const auto& [word, count] : counts) std::cout << count << ' ' << word << '\n';
  return counts.contains("FAILED") || counts.empty() ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace qcomm::test
