#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <qcomm/core/error.hpp>
#include <qcomm/testing/ranks.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "support/inputs.hpp"

namespace qcomm::test {

/// Long enough for a loaded machine, and short enough that a deadlock fails with a message.
inline constexpr std::chrono::seconds patience{60};

/// What `body(transport)` returns on each rank, for assertions after the threads have joined.
template <class Body>
auto by_rank(int ranks, const Body& body, const ThreadOptions& options = {.timeout = patience}) {
  using Result = std::invoke_result_t<Body, ThreadTransport&>;
  static_assert(!std::is_same_v<Result, bool>, "Threads cannot share a std::vector<bool>.");
  std::vector<Result> results(static_cast<std::size_t>(ranks));
  const std::function<void(ThreadTransport&)> record = [&](ThreadTransport& transport) {
    results[static_cast<std::size_t>(transport.rank())] = body(transport);
  };
  testing::run_ranks(ranks, record, options);
  return results;
}

/// "Kind: message" of the exception that `action` throws, or "" if it returns.
inline std::string thrown_by(const std::function<void()>& action) {
  using std::string_literals::operator""s;
  try {
    action();
  } catch (const Timeout& error) {
    return "Timeout: "s + error.what();
  } catch (const TransportError& error) {
    return "TransportError: "s + error.what();
  } catch (const PersistentLoss& error) {
    return "PersistentLoss: "s + error.what();
  } catch (const Mismatch& error) {
    return "Mismatch: "s + error.what();
  } catch (const InvalidArgument& error) {
    return "InvalidArgument: "s + error.what();
  } catch (const Error& error) {
    return "Error: "s + error.what();
  } catch (const std::exception& error) {
    return "foreign: "s + error.what();
  }
  return "";
}

/// Whole numbers, whose sums are exact in any order. The period is a prime, so a piece that lands
/// in the wrong place shows.
template <class T = float>
std::vector<T> ramp(int rank, std::size_t count) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = static_cast<T>((i + 1) * static_cast<std::size_t>(rank + 1) % 4093);
  }
  return values;
}

template <class T = float>
std::vector<T> ramp_sum(int ranks, std::size_t count) {
  std::vector<T> sum(count);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<T> values = ramp<T>(rank, count);
    for (std::size_t i = 0; i < count; ++i) sum[i] += values[i];
  }
  return sum;
}

/// This rank's ramp after a sum.
template <class Collective>
std::vector<float> sum_ramp(Collective& allreduce, int rank, std::size_t count) {
  std::vector<float> values = ramp(rank, count);
  allreduce.sum(values);
  return values;
}

}  // namespace qcomm::test
