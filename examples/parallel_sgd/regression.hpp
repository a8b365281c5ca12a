#pragma once

// Linear regression by minibatch SGD, in Kokkos kernels on any backend.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <random>

namespace sgd {

struct Problem {
  int features = 64;
  int batch = 16;
  double noise = 0.5;  ///< The deviation of the labels from the true model.
  /// Each shard shrinks each feature by up to so many powers of ten, and so learns little of it.
  double difference = 0;
  std::uint64_t seed = 1;

  [[nodiscard]] int rows() const { return 32 * batch; }
};

/// One rank's rows, and its model.
template <class Space>
class Regression {
 public:
  using Vector = Kokkos::View<float*, Space>;

  Regression(const Space& space, const Problem& problem, int rank)
      : space_{space},
        problem_{problem},
        x_("x", size(problem.rows()), size(problem.features)),
        y_("y", size(problem.rows())),
        truth_("truth", size(problem.features)),
        model_("model", size(problem.features)),
        residuals_("residuals", size(problem.batch)) {
    const auto x = Kokkos::create_mirror_view(x_);
    const auto y = Kokkos::create_mirror_view(y_);
    const auto truth = Kokkos::create_mirror_view(truth_);
    const qcomm::Random common{problem.seed};
    const qcomm::Random own = common.fork(rank);
    std::mt19937_64 random{own.fork(0).bits(0)};
    std::normal_distribution<float> normal;
    for (int row = 0; row < problem.rows(); ++row)
      y(row) = static_cast<float>(problem.noise) * normal(random);
    for (int f = 0; f < problem.features; ++f) {
      const auto index = static_cast<std::uint64_t>(f);
      truth(f) = 4 * common.uniform(index) - 2;
      const auto scale = static_cast<float>(std::pow(10, -problem.difference * own.uniform(index)));
      for (int row = 0; row < problem.rows(); ++row) {
        x(row, f) = scale * normal(random);
        y(row) += x(row, f) * truth(f);
      }
    }
    Kokkos::deep_copy(x_, x);
    Kokkos::deep_copy(y_, y);
    Kokkos::deep_copy(truth_, truth);
  }

  [[nodiscard]] const Vector& model() const { return model_; }

  /// Complete on return, so that it can be timed.
  void step(int number) const {
    using Teams = Kokkos::TeamPolicy<Space>;
    const int batch = problem_.batch;
    const int features = problem_.features;
    const int first = number % (problem_.rows() / batch) * batch;
    // Half of the largest rate at which such features are stable.
    const float rate = 1 / static_cast<float>(batch + features);
    const auto x = x_;
    const auto y = y_;
    const auto model = model_;
    const auto residuals = residuals_;
    Kokkos::parallel_for(
        "residuals", Teams{space_, batch, Kokkos::AUTO},
        KOKKOS_LAMBDA(const typename Teams::member_type& team) {
          const int row = first + team.league_rank();
          float guess = 0;
          Kokkos::parallel_reduce(
              Kokkos::TeamThreadRange(team, features),
              [&](int f, float& sum) { sum += x(row, f) * model(f); }, guess);
          if (team.team_rank() == 0) residuals(row - first) = guess - y(row);
        });
    Kokkos::parallel_for(
        "descend", Range(space_, 0, features), KOKKOS_LAMBDA(int f) {
          float gradient = 0;
          for (int row = 0; row < batch; ++row) gradient += x(first + row, f) * residuals(row);
          model(f) -= rate * gradient;
        });
    space_.fence();
  }

  /// Of the parameters, from the true ones.
  [[nodiscard]] double rmse() const {
    const auto model = model_;
    const auto truth = truth_;
    double squares = 0;
    Kokkos::parallel_reduce(
        "rmse", Range(space_, 0, problem_.features),
        KOKKOS_LAMBDA(int f, double& sum) { sum += (model(f) - truth(f)) * (model(f) - truth(f)); },
        squares);
    return std::sqrt(squares / problem_.features);
  }

 private:
  using Range = Kokkos::RangePolicy<Space, Kokkos::IndexType<int>>;

  static std::size_t size(int count) { return static_cast<std::size_t>(count); }

  Space space_;
  Problem problem_;
  Kokkos::View<float**, Kokkos::LayoutRight, Space> x_;
  Vector y_;
  Vector truth_;
  Vector model_;
  Vector residuals_;
};

}  // namespace sgd
