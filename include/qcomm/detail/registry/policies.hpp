#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/adaptors/error_feedback.hpp>
#include <qcomm/adaptors/hadamard.hpp>
#include <qcomm/adaptors/quantized.hpp>
#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/global_qsgd.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/low_rank.hpp>
#include <qcomm/compressors/signs.hpp>
#include <qcomm/compressors/sparse_qsgd.hpp>
#include <qcomm/compressors/top_k.hpp>
#include <qcomm/reducers/hierarchical.hpp>
#include <qcomm/reducers/ring.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <string>
#include <variant>

// Policies that stand for one chosen at run time, with its description and its bits.

namespace qcomm::detail {

struct ChosenCompressor {
  static constexpr bool staged = true;
  static constexpr bool runs_on_device = true;

  bool feedback = false;
  std::optional<Hadamard<Uncompressed>> rotation{};
  std::variant<Uncompressed, Fp16, Bf16, BlockQuantizer, GlobalQsgd, SparseQsgd, ErrorBounded,
               Signs, TopK, Quantized<TopK, Fp16>, Quantized<TopK, BlockQuantizer>,
               Quantized<TopK, Signs>, LowRank>
      last{};

  /// Calls `visitor` with the stack as its own type.
  template <class Visitor>
  auto visit(const Visitor& visitor) const {  // NOLINT(modernize-use-nodiscard): may be void.
    const auto finish = [&]<class C>(const C& inner) {
      return feedback ? visitor(ErrorFeedback<C>{inner}) : visitor(inner);
    };
    return std::visit(
        [&]<class C>(const C& inner) {
          if constexpr (!AlwaysKeepsState<C>) {
            if (rotation) return finish(Hadamard<C>{inner, rotation->block, rotation->seed});
          }
          return finish(inner);
        },
        last);
  }

  [[nodiscard]] std::string describe() const {
    return visit([](const auto& stack) -> std::string { return stack.describe(); });
  }

  [[nodiscard]] bool keeps_state() const {
    return visit([](const auto& stack) { return detail::keeps_state(stack); });
  }

  void validate(const Call& call) const {
    visit([&](const auto& stack) { detail::validate(stack, call); });
  }

  template <class Stage>
  std::optional<double> run(Stage& stage) const {
    return visit([&](const auto& stack) { return stage.run(stack); });
  }
};

struct ChosenSchedule {
  std::variant<ScatterReduce, Ring, Tree, GroupedSchedule> schedule;

  [[nodiscard]] std::string describe() const {
    return std::visit([](const auto& s) { return s.describe(); }, schedule);
  }

  [[nodiscard]] int shards(int ranks, std::size_t count) const {
    return std::visit([&](const auto& s) { return s.shards(ranks, count); }, schedule);
  }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    return std::visit([&](const auto& s) { return s.parent(shard, rank); }, schedule);
  }
};

struct ChosenReducer {
  std::variant<ScatterReduce, Ring, Tree, Hierarchical<>> reducer{};

  [[nodiscard]] std::string describe() const {
    return std::visit([](const auto& r) { return r.describe(); }, reducer);
  }

  [[nodiscard]] ChosenSchedule place(int ranks, std::span<const int> hosts) const {
    return std::visit([&](const auto& r) { return ChosenSchedule{detail::place(r, ranks, hosts)}; },
                      reducer);
  }
};

}  // namespace qcomm::detail
