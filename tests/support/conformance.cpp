#include "support/conformance.hpp"

#include <cmath>
#include <cstddef>
#include <qcomm/detail/util/text.hpp>

namespace qcomm::test {
namespace {

using detail::text;

template <class T>
std::string judge_each(const std::vector<Prediction>& predicted, const std::vector<T>& result) {
  if (result.size() != predicted.size()) return text("the result has ", result.size(), " values");
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (std::abs(result[i] - predicted[i].exact) <= predicted[i].worst) continue;
    return text("value ", i, " of ", result.size(), " is ", result[i], ", not within ",
                predicted[i].worst, " of ", predicted[i].exact);
  }
  return as_predicted;
}

template <class T>
std::string judge_bias(const std::vector<Prediction>& predicted, const std::vector<T>& result) {
  Wide lean = 0;
  Wide variance = 0;
  for (std::size_t i = 0; i < result.size(); ++i) {
    const Wide exact = predicted[i].exact;
    lean += exact < 0 ? exact - result[i] : result[i] - exact;
    variance += predicted[i].variance;
  }
  if (std::abs(lean) <= 6 * std::sqrt(variance)) return as_predicted;
  return text("magnitudes are off by ", lean / std::sqrt(variance), " standard deviations");
}

}  // namespace

std::vector<Setup> setups(const std::vector<AnyCompressor>& compressors,
                          const std::vector<int>& rank_counts) {
  std::vector<Setup> all;
  for (const Target& target : targets()) {
    const std::vector<Stack> stacks = with_all_reducers(compressors);
    for (std::size_t i = 0; i < stacks.size(); i += stacks.size() > 32 ? target.sampling : 1) {
      const Stack& stack = stacks[i];
      for (const int ranks : rank_counts) {
        if (ranks > 16 && target.sampling > 1) continue;
        if (!must_refuse(stack, ranks)) all.push_back({stack, {.ranks = ranks}, &target});
      }
    }
  }
  return all;
}

template <class T>
std::string judge(const Stack& stack, const Step<T>& step, const std::vector<T>& result) {
  const std::vector<Prediction> predicted = predict(stack, step);
  const std::string verdict = judge_each(predicted, result);
  return verdict == as_predicted && is_random(stack.compressor) ? judge_bias(predicted, result)
                                                                : verdict;
}

template <class T>
std::string judge_worst_case(const Stack& stack, const Step<T>& step,
                             const std::vector<T>& result) {
  return judge_each(predict(stack, step), result);
}

template std::string judge(const Stack&, const Step<float>&, const std::vector<float>&);
template std::string judge(const Stack&, const Step<double>&, const std::vector<double>&);
template std::string judge_worst_case(const Stack&, const Step<float>&, const std::vector<float>&);
template std::string judge_worst_case(const Stack&, const Step<double>&,
                                      const std::vector<double>&);

}  // namespace qcomm::test
