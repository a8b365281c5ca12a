#pragma once

#include <exception>
#include <functional>
#include <qcomm/core/error.hpp>
#include <qcomm/testing/report.hpp>
#include <string>

namespace qcomm::detail::kit {

/// Thrown by a check that finds nothing to judge, such as a claim that is not made.
struct DoesNotApply {};

template <class... Parts>
void require(bool holds, const Parts&... reason) {
  if (!holds) throw Error(text(reason...));
}

/// A check fails by throwing. Returns false if it did.
inline bool run_check(testing::Report& report, const char* name,
                      const std::function<void()>& check) {
  std::string failure;
  try {
    check();
  } catch (const DoesNotApply&) {
    return true;
  } catch (const std::exception& error) {
    failure = *error.what() == '\0' ? "an exception without a message" : error.what();
  } catch (...) {
    failure = "an exception that is no std::exception";
  }
  report.checks.push_back({name, failure});
  return failure.empty();
}

}  // namespace qcomm::detail::kit
