#pragma once

#include <cmath>
#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>

namespace qcomm::detail {

/// What the stages of collectives and of streams have in common. `StagedCompressor` describes it.
template <class T, class Space>
class StageBase {
 public:
  using Value = T;
  using Parts = std::span<const std::span<T>>;

  StageBase(Launcher<Space>& launcher, const Call& call, const Shape& shape,
            double limit = HUGE_VAL)
      : launcher_{&launcher}, call_{call}, shape_{shape}, limit_{limit} {}

  [[nodiscard]] const Space& space() const { return launcher_->space(); }
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] double limit() const { return limit_; }
  [[nodiscard]] Parts inputs() const { return inputs_; }
  [[nodiscard]] Parts outputs() const { return outputs_; }
  [[nodiscard]] Parts errors() const { return errors_; }

  template <class X>
  [[nodiscard]] std::span<X> scratch(std::size_t count) const {
    return {launcher_->template take<X>(count), count};
  }

  /// The source of `scratch`, with the host's memory and qcomm's own launches.
  [[nodiscard]] Launcher<Space>& launcher() const { return *launcher_; }
  [[nodiscard]] Launcher<Space>& workbench() const {
    return launcher();
  }  ///< A released name for it.

 protected:
  void set_parts(Parts inputs, Parts outputs) {
    inputs_ = inputs;
    outputs_ = outputs;
  }

  void set_errors(Parts errors) { errors_ = errors; }

  /// Of values that the stage may change.
  std::span<T> copy_of(std::span<const T> values) const {
    const std::span<T> copy = scratch<T>(values.size());
    launcher_->copy(copy.data(), values.data(), values.size());
    return copy;
  }

 private:
  Launcher<Space>* launcher_;
  Call call_;
  Shape shape_;
  double limit_;
  Parts inputs_;
  Parts outputs_;
  Parts errors_;
};

}  // namespace qcomm::detail
