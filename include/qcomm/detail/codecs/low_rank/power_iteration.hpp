#pragma once

#include <cmath>
#include <cstddef>
#include <qcomm/core/random.hpp>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/codecs/low_rank/basis.hpp>
#include <qcomm/detail/codecs/low_rank/products.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>

namespace qcomm::detail {

/// One step of power iteration on each tensor of a call. A matrix becomes p times the transpose of
/// q. The factors of all tensors travel together, so a list takes two rounds as one matrix does.
template <class Stage>
class PowerIteration {
  using T = typename Stage::Value;
  using Space = SpaceOfStage<Stage>;

 public:
  /// Each factor has `vectors` columns.
  PowerIteration(Stage& stage, std::size_t vectors)
      : stage_{&stage}, launcher_{stage}, vectors_{vectors} {
    const auto tensors = stage.tensors();
    items_ = launcher_.template list<Item>(tensors.size());
    for (std::size_t t = 0; t < tensors.size(); ++t) {
      const Matrix<T> matrix = matrix_of(tensors[t].values, tensors[t].shape);
      const Item& item = items_[t] = {
          matrix, tensors[t].values.subspan(matrix.rows * matrix.columns),
          tensors[t].errors.empty() ? nullptr : tensors[t].errors.data(), p_count_, q_count_};
      p_count_ += item.rest.size() + vectors * matrix.rows;
      q_count_ += vectors * matrix.columns;
    }
  }

  [[nodiscard]] bool has_matrices() const { return q_count_ != 0; }

  /// `exact` is the compressor for the factors, and `random` gives the first call's start.
  template <class Exact>
  void run(const Exact& exact, const Random& random) {
    const std::span<T> last_q = stage_->state(q_count_);
    const std::span<T> all_p = stage_->template scratch<T>(p_count_);
    const std::span<T> all_q = stage_->template scratch<T>(q_count_);
    for (Item& item : items_)
      find_p(item, last_q.data() + item.q_at, random, all_p.data() + item.p_at);
    stage_->allreduce(exact, all_p);
    for (const Item& item : items_)
      find_q(item, all_p.data() + item.p_at, all_q.data() + item.q_at);
    stage_->allreduce(exact, all_q);
    for (const Item& item : items_)
      finish(item, all_q.data() + item.q_at, last_q.data() + item.q_at);
  }

 private:
  struct Item {
    Matrix<T> matrix;   ///< It is empty if the whole tensor is sent as it is.
    std::span<T> rest;  ///< Sent as it is, ahead of p.
    T* errors;
    std::size_t p_at;  ///< Where its values lie in the first round.
    std::size_t q_at;  ///< And in the second.
    T* p = nullptr;    ///< These two have zero vectors up to a multiple of `thin_width`.
    T* q = nullptr;
  };

  [[nodiscard]] Matrix<T> matrix_of(std::span<T> values, const Shape& shape) const {
    const std::size_t rows =
        shape.dimensions() >= 2
            ? shape.extent(0)
            : static_cast<std::size_t>(std::sqrt(static_cast<double>(values.size())));
    const std::size_t columns = rows == 0 ? 0 : values.size() / rows;
    if (rows + columns >= rows * columns / vectors_) return {values.data(), 0, 0};
    return {values.data(), rows, columns};
  }

  [[nodiscard]] std::size_t padded() const { return round_up<std::size_t>(vectors_, thin_width); }

  [[nodiscard]] ThinProducts<T, Space> products(const Item& item) {
    return {launcher_, item.matrix, padded()};
  }

  void find_p(Item& item, T* last_q, const Random& random, T* sent) {
    launcher_.copy(sent, item.rest.data(), item.rest.size());
    const auto [values, rows, columns] = item.matrix;
    if (rows == 0) return;
    item.p = launcher_.template take<T>(padded() * rows);
    item.q = launcher_.template take<T>(padded() * columns);
    Backend<Space>::clear(launcher_.space(), item.q, padded() * columns * sizeof(T));
    Basis start{launcher_, last_q, vectors_, columns};
    start.randomize_zero_vectors(random);
    start.orthonormalize_into(item.q);
    products(item).times(item.q, item.p);
    launcher_.copy(sent + item.rest.size(), item.p, vectors_ * rows);
  }

  void find_q(const Item& item, const T* received, T* sent) {
    launcher_.copy(item.rest.data(), received, item.rest.size());
    const auto [values, rows, columns] = item.matrix;
    if (rows == 0) return;
    launcher_.copy(item.p, received + item.rest.size(), vectors_ * rows);
    Basis{launcher_, item.p, vectors_, rows}.orthonormalize_into(item.p);
    const ThinProducts<T, Space> thin = products(item);
    thin.transpose_times(item.p, item.q);
    launcher_.copy(sent, item.q, vectors_ * columns);
    if (item.errors == nullptr) return;
    add_scaled(launcher_.space(), item.errors, std::span<const T>{values, rows * columns}, T{1});
    thin.outer(item.p, item.q, item.errors, -1, false);
  }

  void finish(const Item& item, const T* received, T* last_q) {
    const auto [values, rows, columns] = item.matrix;
    if (rows == 0) return;
    launcher_.copy(item.q, received, vectors_ * columns);
    products(item).outer(item.p, item.q, values, 1, true);
    if (Basis{launcher_, item.q, vectors_, columns}.is_finite())
      launcher_.copy(last_q, item.q, vectors_ * columns);
  }

  Stage* stage_;
  Launcher<Space> launcher_;
  std::size_t vectors_;
  std::span<Item> items_;
  std::size_t p_count_ = 0;
  std::size_t q_count_ = 0;
};

}  // namespace qcomm::detail
