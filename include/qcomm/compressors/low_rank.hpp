#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/detail/codecs/low_rank/basis.hpp>
#include <qcomm/detail/codecs/low_rank/products.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <span>
#include <string>

namespace qcomm {

/// PowerSGD (Vogels, Karimireddy and Jaggi, arXiv 1905.13727), for `Allreduce`: one step of power
/// iteration a call, from the slot's last one, and two allreduces of thin factors. It is biased, so
/// train with `ErrorFeedback` around it. A NaN or an Inf makes the whole matrix NaN.
///
/// The matrix has a row for each index of the shape's slowest dimension. Without two dimensions it
/// is square, and the values left over go uncompressed; so does one that its factors would
/// outweigh.
struct LowRank {
  static constexpr bool staged = true;
  static constexpr bool needs_allreduce = true;
  static constexpr bool runs_on_device = true;

  int rank = 4;
  std::uint64_t seed = 0;

  static constexpr bool keeps_state() { return true; }

  void validate(const Call& /*call*/) const {
    if (rank < 1) throw InvalidArgument(detail::text("LowRank: rank is ", rank, "; use 1 or more"));
  }

  [[nodiscard]] std::string describe() const {
    return detail::text("LowRank(rank=", rank, ", seed=", seed, ")");
  }

  template <class Stage>
  void run(Stage& stage) const {
    const auto values = stage.inputs().front();
    const auto matrix = matrix_of(values, stage.shape());
    if ((matrix.rows + matrix.columns) >=
        matrix.rows * matrix.columns / static_cast<std::size_t>(rank)) {
      stage.run(Uncompressed{});
    } else {
      factorize(stage, stage.launcher(), matrix, values.subspan(matrix.rows * matrix.columns));
    }
  }

 private:
  template <class T>
  static detail::Matrix<T> matrix_of(std::span<T> values, const Shape& shape) {
    const std::size_t rows =
        shape.dimensions() >= 2
            ? shape.extent(0)
            : static_cast<std::size_t>(std::sqrt(static_cast<double>(values.size())));
    return {values.data(), rows, rows == 0 ? 0 : values.size() / rows};
  }

  /// The matrix becomes p times the transpose of q.
  template <class Stage, class Space, class T>
  void factorize(Stage& stage, detail::Launcher<Space>& launcher, detail::Matrix<T> matrix,
                 std::span<T> rest) const {
    const auto vectors = static_cast<std::size_t>(rank);
    const auto padded = detail::round_up<std::size_t>(vectors, detail::thin_width);
    const auto zeros = [&](std::size_t count) {
      T* const memory = stage.template scratch<T>(count).data();
      detail::Backend<Space>::clear(stage.space(), memory, count * sizeof(T));
      return memory;
    };
    const detail::ThinProducts<T, Space> products{launcher, matrix, padded};
    const std::span<T> last_q = stage.state(vectors * matrix.columns);
    T* const q = zeros(padded * matrix.columns);
    detail::Basis start{launcher, last_q.data(), vectors, matrix.columns};
    start.randomize_zero_vectors(Random{seed}.fork(stage.call().number));
    start.orthonormalize_into(q);

    T* const first_round = stage.template scratch<T>(rest.size() + padded * matrix.rows).data();
    T* const p = first_round + rest.size();
    launcher.copy(first_round, rest.data(), rest.size());
    products.times(q, p);
    stage.allreduce(Uncompressed{}, std::span{first_round, p + vectors * matrix.rows});
    launcher.copy(rest.data(), first_round, rest.size());
    detail::Basis{launcher, p, vectors, matrix.rows}.orthonormalize_into(p);

    products.transpose_times(p, q);
    if (!stage.errors().empty()) {
      T* const errors = stage.errors().front().data();
      detail::add_scaled(stage.space(), errors,
                         std::span<const T>{matrix.values, matrix.rows * matrix.columns}, T{1});
      products.outer(p, q, errors, -1, false);
    }
    stage.allreduce(Uncompressed{}, std::span{q, last_q.size()});
    products.outer(p, q, matrix.values, 1, true);
    if (detail::Basis{launcher, q, vectors, matrix.columns}.is_finite()) {
      launcher.copy(last_q.data(), q, last_q.size());
    }
  }
};

}  // namespace qcomm
