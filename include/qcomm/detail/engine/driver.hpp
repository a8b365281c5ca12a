#pragma once

#include <qcomm/core/error.hpp>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/function_ref.hpp>

namespace qcomm::detail {

template <class T>
concept WaitsPatiently = requires(T& transport, const Patience& patience) {
  transport.wait_while(patience);
} || requires(T& transport, const typename T::execution_space& space, const Patience& patience) {
  transport.fence_while(space, patience);
};

/// One use of a transport. It returns false if it ran out of patience; without any, it blocks.
using Errand = FunctionRef<bool(const Patience*)>;

/// Decides on which thread a call that was started uses its transport.
class Driver {
 public:
  /// False if the collective is being destroyed.
  virtual bool perform(Errand errand) = 0;

 protected:
  ~Driver() = default;
};

inline void await(Driver* driver, Errand errand) {
  if (driver == nullptr ? errand(nullptr) : driver->perform(errand)) return;
  throw TransportError("the collective was destroyed before this call was complete");
}

/// For a use that waits for nobody.
inline void drive(Driver* driver, FunctionRef<void()> use) {
  await(driver, [use](const Patience* /*patience*/) {
    use();
    return true;
  });
}

}  // namespace qcomm::detail
