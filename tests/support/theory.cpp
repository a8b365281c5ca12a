#include "support/theory.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>

namespace qcomm::test {
namespace {

constexpr std::size_t block_size = 128;

Wide two_to(int exponent) { return std::ldexp(Wide{1}, exponent); }
int largest_code(const GlobalQsgd& qsgd) { return (1 << (qsgd.bits - 1)) - 1; }

/// The most hops from a rank to an owner.
int height(const AnyReducer& reducer, int ranks) {
  const Shard shard{.shards = reducer.shards(ranks, 0), .ranks = ranks};
  int most = 0;
  for (int leaf = 0; leaf < ranks; ++leaf) {
    int hops = 0;
    for (int at = leaf; reducer.parent(shard, at) != at; at = reducer.parent(shard, at)) ++hops;
    most = std::max(most, hops);
  }
  return most;
}

/// One encoding errs by at most `relative` times the largest magnitude among `block` values, plus
/// `absolute`.
struct EncodingError {
  Wide relative = 0;
  Wide absolute = 0;
  std::size_t block = 1;
};

template <class T>
EncodingError encoding_error(const AnyCompressor& compressor) {
  using Limits = std::numeric_limits<T>;
  const Wide through_float = two_to(-23);
  if (std::holds_alternative<Fp16>(compressor)) {
    return {two_to(-11) + through_float, two_to(-25) * (1 + through_float)};
  }
  if (std::holds_alternative<Bf16>(compressor)) {
    return {two_to(-8) + through_float, two_to(-134) + two_to(-149)};
  }
  if (std::holds_alternative<Fp32>(compressor) && sizeof(T) == 8)
    return {two_to(-24), two_to(-150)};
  if (std::holds_alternative<Truncated>(compressor)) {
    const Wide dropped = two_to(2 * static_cast<int>(sizeof(T)));
    return {dropped * Limits::epsilon(), dropped * Limits::denorm_min()};
  }
  if (const auto* rows = std::get_if<FrequencyAware>(&compressor)) {
    return {rows->cold, 0, std::size_t{1} << 14};
  }
  if (const auto* block = std::get_if<BlockQuantizer>(&compressor)) {
    const Wide intervals = two_to(block->bits) - (block->rounding == Rounding::subtractive ? 1 : 2);
    const Wide steps = block->rounding == Rounding::stochastic ? 1 : 0.5L;
    return {steps * 2 / intervals + two_to(-20), 0, block_size};
  }
  return {};
}

/// Over the ranks, the sum of each one's largest magnitude in every block.
template <class T>
std::vector<Wide> block_magnitudes(const Buffers<T>& inputs, std::size_t block) {
  std::vector<Wide> sums(inputs.front().size() / block + 1);
  for (const std::vector<T>& input : inputs) {
    std::vector<T> largest(sums.size());
    for (std::size_t i = 0; i < input.size(); ++i) {
      largest[i / block] = std::max(largest[i / block], std::abs(input[i]));
    }
    for (std::size_t b = 0; b < sums.size(); ++b) sums[b] += largest[b];
  }
  return sums;
}

/// Each encoding on the way to the owner multiplies magnitude plus error by 1 + `relative` at most.
template <class T>
void bound_reencoding(const Stack& stack, const Step<T>& step, std::vector<Prediction>& sums) {
  using Limits = std::numeric_limits<T>;
  const auto ranks = static_cast<int>(step.inputs.size());
  const EncodingError error = encoding_error<T>(stack.compressor);
  const int encodings = height(stack.reducer, ranks) + 1;
  const Wide additions = (ranks + 2 * encodings) * Wide{Limits::epsilon()} / 2;
  const Wide growth = std::pow(1 + error.relative, encodings);
  // A partial mean's absolute error counts once for each of its contributors.
  const int weights = step.operation == Operation::mean ? ranks * encodings : ranks;
  const Wide floor = growth * weights * (error.absolute + 2 * Wide{Limits::denorm_min()});
  const std::vector<Wide> magnitudes = block_magnitudes(step.inputs, error.block);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i].worst = (growth - 1 + growth * additions) * magnitudes[i / error.block] + floor;
    sums[i].variance = sums[i].worst * sums[i].worst;
  }
}

/// Every rank is off by less than one level, with a variance of a quarter of its square at most.
template <class T>
void bound_linear(const GlobalQsgd& qsgd, const Step<T>& step, std::vector<Prediction>& sums) {
  using Limits = std::numeric_limits<T>;
  const auto ranks = static_cast<int>(step.inputs.size());
  const int levels = largest_code(qsgd) / ranks;
  const Wide norm = global_norm(step.inputs, qsgd.norm);
  const Wide level = norm * (1 + two_to(-20)) / levels;
  const Wide rounding = 4 * ranks * (norm * Limits::epsilon() + Limits::denorm_min());
  for (Prediction& sum : sums) {
    sum.worst = ranks * level + rounding;
    sum.variance = ranks * level * level / 4;
  }
}

/// The encoding and every addition at most double the larger operand, and multiply the second
/// moment by 9/8 at most.
template <class T>
void bound_exponential(const GlobalQsgd& qsgd, int depth, const Step<T>& step,
                       std::vector<Prediction>& sums) {
  using Limits = std::numeric_limits<T>;
  const auto ranks = static_cast<Wide>(step.inputs.size());
  const Wide last_level = global_norm(step.inputs, qsgd.norm) *
                          std::max<Wide>(two_to(depth + 1 - largest_code(qsgd)), Limits::min());
  const Wide doubling = two_to(depth + 1);
  const Wide moment = std::pow(9.0L / 8, depth + 1);
  const std::vector<Wide> magnitudes = block_magnitudes(step.inputs, 1);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const Wide magnitude = magnitudes[i];
    sums[i].worst = doubling * (magnitude + last_level) + magnitude + ranks * Limits::denorm_min();
    sums[i].variance = (moment - 1) * magnitude * magnitude + moment * magnitude * last_level;
  }
}

/// Keeps what each addition rounds away as a further term, so that nothing is lost to cancelling.
template <class T>
Wide exact_sum(const Buffers<T>& inputs, std::size_t i, std::vector<Wide>& terms) {
  terms.clear();
  for (const std::vector<T>& input : inputs) {
    Wide carried = input[i];
    for (Wide& term : terms) {
      const Wide sum = carried + term;
      const Wide of_term = sum - carried;
      term = (carried - (sum - of_term)) + (term - of_term);
      carried = sum;
    }
    std::erase(terms, Wide{0});
    terms.push_back(carried);
  }
  return std::accumulate(terms.begin(), terms.end(), Wide{0});
}

/// The bound is for the result, which is then rounded to T: for a float, by way of a double.
template <class T>
void bound_on_grid(const ErrorBounded& bounded, const Step<T>& step,
                   std::vector<Prediction>& sums) {
  using Limits = std::numeric_limits<T>;
  const Wide divisor = step.operation == Operation::mean ? step.inputs.size() : 1;
  const Wide bound = allowed_error(bounded, step.inputs) * divisor;
  const Wide rounding = Wide{Limits::epsilon()} / 2 * (1 + two_to(-8));
  std::vector<Wide> terms;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const Wide exact = exact_sum(step.inputs, i, terms);
    const Wide worst =
        bound + (std::abs(exact) + bound) * rounding + divisor * Limits::denorm_min() / 2;
    sums[i] = {exact, worst, worst * worst};
  }
}

}  // namespace

template <class T>
std::vector<Prediction> predict(const Stack& stack, const Step<T>& step) {
  const auto ranks = static_cast<int>(step.inputs.size());
  std::vector<Prediction> predictions(step.inputs.front().size());
  for (const std::vector<T>& input : step.inputs) {
    for (std::size_t i = 0; i < input.size(); ++i) predictions[i].exact += input[i];
  }
  const auto* qsgd = std::get_if<GlobalQsgd>(&stack.compressor);
  if (const auto* bounded = std::get_if<ErrorBounded>(&stack.compressor)) {
    bound_on_grid(*bounded, step, predictions);
  } else if (qsgd == nullptr) {
    bound_reencoding(stack, step, predictions);
  } else if (qsgd->dithering == Dithering::linear) {
    bound_linear(*qsgd, step, predictions);
  } else {
    bound_exponential(*qsgd, addition_depth(stack.reducer, ranks), step, predictions);
  }
  if (step.operation == Operation::mean) {
    for (Prediction& sum : predictions) {
      sum = {sum.exact / ranks, sum.worst / ranks, sum.variance / ranks / ranks};
    }
  }
  return predictions;
}

template <class T>
Wide allowed_error(const ErrorBounded& bounded, const Buffers<T>& inputs) {
  if (bounded.absolute) return *bounded.absolute;
  Wide lowest = std::numeric_limits<Wide>::infinity();
  Wide highest = -lowest;
  for (const std::vector<T>& input : inputs) {
    for (const T value : input) {
      if (!std::isfinite(value) || (bounded.fill && value == static_cast<T>(*bounded.fill)))
        continue;
      lowest = std::min<Wide>(lowest, value);
      highest = std::max<Wide>(highest, value);
    }
  }
  return bounded.relative.value_or(0) * std::max<Wide>(highest - lowest, 0);
}

template <class T>
Wide worst_move(const AnyCompressor& compressor, const Buffers<T>& inputs) {
  if (const auto* bounded = std::get_if<ErrorBounded>(&compressor)) {
    return allowed_error(*bounded, inputs);
  }
  if (const auto* qsgd = std::get_if<GlobalQsgd>(&compressor)) {
    // The widest gap between levels; nothing is added, so codes need no room for it.
    const int gaps = qsgd->dithering == Dithering::linear ? largest_code(*qsgd) : 2;
    return global_norm(inputs, qsgd->norm) * (Wide{1} / gaps + two_to(-20));
  }
  const EncodingError error = encoding_error<T>(compressor);
  return error.relative * global_norm(inputs, Norm::max) + error.absolute;
}

template <class T>
Wide global_norm(const Buffers<T>& inputs, Norm norm) {
  Wide largest = 0;
  Wide squares = 0;
  for (const std::vector<T>& input : inputs) {
    for (const Wide value : input) {
      largest = std::max(largest, std::abs(value));
      squares += value * value;
    }
  }
  return norm == Norm::max ? largest : std::sqrt(squares);
}

int addition_depth(const AnyReducer& reducer, int ranks) {
  int depth = height(reducer, ranks);
  while (two_to(depth) < ranks) ++depth;
  return depth;
}

bool must_refuse(const Stack& stack, int ranks) {
  const auto* qsgd = std::get_if<GlobalQsgd>(&stack.compressor);
  if (qsgd == nullptr) return false;
  const bool linear = qsgd->dithering == Dithering::linear;
  return (linear ? ranks : addition_depth(stack.reducer, ranks) + 1) > largest_code(*qsgd);
}

bool overflows_wire(const AnyCompressor& compressor, double magnitude) {
  if (std::holds_alternative<Fp16>(compressor)) return magnitude >= 65520;
  return (std::holds_alternative<Bf16>(compressor) || std::holds_alternative<Fp32>(compressor)) &&
         magnitude >= 0x1p128;
}

template std::vector<Prediction> predict(const Stack&, const Step<float>&);
template std::vector<Prediction> predict(const Stack&, const Step<double>&);
template Wide allowed_error(const ErrorBounded&, const Buffers<float>&);
template Wide allowed_error(const ErrorBounded&, const Buffers<double>&);
template Wide worst_move(const AnyCompressor&, const Buffers<float>&);
template Wide worst_move(const AnyCompressor&, const Buffers<double>&);
template Wide global_norm(const Buffers<float>&, Norm);
template Wide global_norm(const Buffers<double>&, Norm);

}  // namespace qcomm::test
