#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "support/any_collectives.hpp"
#include "support/argument.hpp"

namespace qcomm::test {

using Saved = std::vector<std::byte>;

/// One rank's arguments to one call, besides the buffers. A collective ignores what it has no use
/// for.
struct Settings {
  Operation operation = Operation::sum;
  bool is_started = false;
  std::vector<int> counts{};  ///< Without them, the parts are equal.
  std::vector<int> receive_counts{};
  int root = 0;
  CallOptions options{};
};

/// A collective of any kind and stack over threads, which takes every form of buffer.
struct NamedCollective {
  virtual ~NamedCollective() = default;

  /// The buffers must have one type and form. They may be the same, and `Broadcast` takes only the
  /// output. A call that is started is also waited for.
  virtual Outcome call(const Settings& settings, Argument& input, Argument& output) = 0;

  [[nodiscard]] virtual Saved save() const = 0;
  virtual void load(const Saved& state) = 0;
  virtual void load_all(const std::vector<Saved>& states) = 0;
  virtual void rescale(double factor) = 0;
  [[nodiscard]] virtual Stats stats() const = 0;

  /// A call of this layout in place, which returns the result.
  std::vector<double> result_of(const Layout& layout, const std::vector<double>& values,
                                const Settings& settings = {}) {
    Argument buffer{layout, values};
    call(settings, buffer, buffer);
    return buffer.values();
  }
};

/// The stack is a string of `AnyAllreduce`. For an allreduce it may also end in "/deadline", which
/// has a limit that nothing misses.
std::unique_ptr<NamedCollective> make_collective(Kind kind, const std::string& stack,
                                                 const ThreadTransport& transport);

}  // namespace qcomm::test
