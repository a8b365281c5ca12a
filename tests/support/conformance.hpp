#pragma once

#include <string>
#include <vector>

#include "support/runs.hpp"
#include "support/theory.hpp"

namespace qcomm::test {

/// Every target, compressor, reducer and rank count that can go together.
std::vector<Setup> setups(const std::vector<AnyCompressor>& compressors,
                          const std::vector<int>& rank_counts);

/// The verdict of the functions below where nothing is wrong. Any other says what is.
inline constexpr const char* as_predicted = "as predicted";

/// Whether every element is finite and within its worst-case error. If the stack is random, the
/// errors must also not lean towards the exact result or away from it, by six standard deviations.
template <class T>
std::string judge(const Stack& stack, const Step<T>& step, const std::vector<T>& result);

/// The same without the test for bias, which rounding at either end of T's range would fail.
template <class T>
std::string judge_worst_case(const Stack& stack, const Step<T>& step, const std::vector<T>& result);

}  // namespace qcomm::test
