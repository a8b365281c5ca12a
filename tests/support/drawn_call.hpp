#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "support/inputs.hpp"
#include "support/named_collective.hpp"

namespace qcomm::test {

/// Random choices that are the same with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_{seed} {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  double signed_unit() { return static_cast<double>(engine_() >> 11) * 0x1p-52 - 1; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

/// A call on all ranks, with a random collective, stack, element type, layout and length.
struct DrawnCall {
  struct Rank {
    Layout input;
    Layout output;
    Settings settings;
  };

  /// What one element of a result should be.
  struct Expected {
    long double exact = 0;
    double scale = 0;  ///< No term of `exact` is larger, and neither is a value of their tensor.
  };

  explicit DrawnCall(Dice& dice);

  [[nodiscard]] std::string describe() const;
  [[nodiscard]] int size() const { return static_cast<int>(ranks.size()); }
  [[nodiscard]] bool reduces() const;
  [[nodiscard]] bool has_feedback() const { return stack.starts_with("ef+"); }
  [[nodiscard]] bool polls() const { return stack.ends_with("/deadline"); }

  /// The exact results of each rank for these inputs.
  [[nodiscard]] Buffers<Expected> expect(const Buffers<double>& values) const;

  /// How far a result may be from the exact one through the rounding of additions and of the type.
  [[nodiscard]] double rounding(const Expected& expected) const;

  /// The same through compression, in a slot's first call. It is 0 for a tensor of zeros.
  [[nodiscard]] double tolerance(const Expected& expected) const;

  Kind kind;
  std::string stack;
  double error = 0;  ///< Of one encoding, as a share of the tensor's largest magnitude.
  bool in_place = false;
  std::size_t message_bytes = 0;
  std::vector<Rank> ranks;
  std::vector<double> scales;  ///< By the index of a tensor in a list.
  Buffers<double> inputs;
};

/// One rank's buffers for a drawn call.
class DrawnBuffers {
 public:
  DrawnBuffers(const DrawnCall::Rank& rank, bool in_place);

  void fill(const std::vector<double>& values);
  Outcome call(NamedCollective& collective, const Settings& settings);

  [[nodiscard]] std::vector<double> input() const { return input_.values(); }
  [[nodiscard]] std::vector<double> output() const {
    return (in_place_ ? input_ : output_).values();
  }

 private:
  bool in_place_;
  std::vector<double> marks_;  // What the output holds before a call.
  Argument input_;
  Argument output_;
};

/// Throws unless it holds. The claim is worded to follow "It is not true that".
void require(bool holds, const std::string& claim);

/// The `main` of a program that takes `[DRAWS [FIRST_SEED]]`. It calls `check` for each seed, and
/// prints the calls that it throws for. `check` returns a word on what it tried, which is counted.
int run_draws(int argc, char** argv, std::uint64_t default_draws,
              const std::function<std::string(const DrawnCall&, Dice&)>& check);

}  // namespace qcomm::test
