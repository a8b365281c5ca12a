#pragma once

#include <cstddef>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/tile.hpp>

// Products of a large matrix and thin ones, after TSM2X (arXiv 2002.03258): the large one is read
// once for four vectors, whose sums stay in registers. A thin matrix lies vector after vector. Sums
// are taken in one fixed order and never fused, so every backend gives the same bits.

namespace qcomm::detail {

inline constexpr int thin_width = 4;

template <class T>
struct Matrix {
  T* values;
  std::size_t rows;
  std::size_t columns;

  [[nodiscard]] QCOMM_INLINE T* row(std::size_t r) const { return values + r * columns; }
};

/// Four vectors of `out` become the matrix times those of `in`.
template <class T>
struct RowProducts {
  static constexpr const char* label = "qcomm::rows";
  static constexpr int lanes = LaneColumns::lanes;
  static constexpr int rows_in_part = 16;
  static constexpr int scratch_of_team = rows_in_part * thin_width * lanes;

  Matrix<T> matrix;
  const T* in;
  T* out;
  T* scratch;
  RoundedProduct<T> product{};

  [[nodiscard]] std::size_t parts() const {
    return divide_up<std::size_t>(matrix.rows, rows_in_part);
  }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * rows_in_part;
    const auto n = static_cast<int>(lesser<std::size_t>(matrix.rows - first, rows_in_part));
    T* const partial = scratch + std::ptrdiff_t{scratch_of_team} * item.team;
    static_cast<void>(team.sum_rows(n, [&](int r, auto columns) QCOMM_LAMBDA {
      add_up(matrix.row(first + static_cast<std::size_t>(r)), columns,
             partial + std::ptrdiff_t{thin_width} * lanes * r);
      return 0;
    }));
    team.tasks(n * thin_width, [&](int i) QCOMM_LAMBDA {
      T sum = 0;
      for (int lane = 0; lane < lanes; ++lane) sum += partial[i * lanes + lane];
      out[static_cast<std::size_t>(i % thin_width) * matrix.rows + first +
          static_cast<std::size_t>(i / thin_width)] = sum;
    });
  }

 private:
  /// Lane l adds the columns l, l + 32 and so on.
  template <class Columns>
  QCOMM_INLINE void add_up(const T* row, Columns columns, T* partial) const {
    constexpr int share = Columns::share;
    Array<Array<T, share>, thin_width> sums;
    for (int k = 0; k < thin_width; ++k) fill(sums[k], T{0});
    const std::size_t whole = matrix.columns / lanes * lanes;
    const auto own = static_cast<std::size_t>(columns.first());
    const auto add = [&](std::size_t start, int i) QCOMM_LAMBDA {
      const T* const factors = in + start + i;
      const T x = (row + start)[i];
      sums[0][i] += product(x, factors[0]);
      sums[1][i] += product(x, factors[matrix.columns]);
      sums[2][i] += product(x, factors[2 * matrix.columns]);
      sums[3][i] += product(x, factors[3 * matrix.columns]);
    };
    for (std::size_t c = 0; c < whole; c += lanes) {
      for (int i = 0; i < share; ++i) add(c + own, i);
    }
    for (int k = 0; k < thin_width; ++k) {
      for (int i = 0; i < share; ++i) partial[k * lanes + columns.first() + i] = sums[k][i];
    }
    columns.each(static_cast<int>(matrix.columns - whole), [&](int lane) QCOMM_LAMBDA {
      const std::size_t c = whole + static_cast<std::size_t>(lane);
      for (int k = 0; k < thin_width; ++k) {
        partial[k * lanes + lane] +=
            product(row[c], in[static_cast<std::size_t>(k) * matrix.columns + c]);
      }
    });
  }
};

/// A matrix in slabs of rows and strips of columns.
struct Patches {
  static constexpr std::size_t slab_rows = 256;

  std::size_t rows;
  std::size_t columns;
  std::size_t strip_columns;

  struct Patch {
    std::size_t slab;
    std::size_t first_row;
    std::size_t end_row;
    std::size_t first_column;
    int width;
  };

  [[nodiscard]] QCOMM_INLINE std::size_t slabs() const {
    return divide_up(rows, std::size_t{slab_rows});
  }
  [[nodiscard]] QCOMM_INLINE std::size_t strips() const {
    return divide_up(columns, strip_columns);
  }

  QCOMM_INLINE Patch operator[](std::size_t index) const {
    const std::size_t slab = index / strips();
    const std::size_t column = index % strips() * strip_columns;
    return {slab, slab * slab_rows, lesser(rows, (slab + 1) * slab_rows), column,
            static_cast<int>(lesser(columns - column, strip_columns))};
  }
};

/// For each slab, four vectors of `out` become its transpose times those of `in`.
template <class T>
struct ColumnProducts {
  static constexpr const char* label = "qcomm::columns";

  Matrix<T> matrix;
  std::size_t strip;
  const T* in;
  T* out;
  RoundedProduct<T> product{};

  [[nodiscard]] QCOMM_INLINE Patches patches() const {
    return {matrix.rows, matrix.columns, strip};
  }
  [[nodiscard]] std::size_t parts() const { return patches().slabs() * patches().strips(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    constexpr int depth = 4;
    const Patches::Patch patch = patches()[item.part];
    T* const sums = out + patch.slab * thin_width * matrix.columns + patch.first_column;
    const auto vector = [&](int k) QCOMM_LAMBDA {
      return sums + static_cast<std::size_t>(k) * matrix.columns;
    };
    for (int k = 0; k < thin_width; ++k) {
      team.each(patch.width, [&](int c) QCOMM_LAMBDA { vector(k)[c] = 0; });
    }
    for (std::size_t first = patch.first_row; first < patch.end_row; first += depth) {
      Array<const T*, depth> rows;
      Array<Array<T, depth>, thin_width> factors;
      for (int j = 0; j < depth; ++j) {
        const std::size_t wanted = first + static_cast<std::size_t>(j);
        const std::size_t r = lesser(wanted, patch.end_row - 1);
        rows[j] = matrix.row(r) + patch.first_column;
        for (int k = 0; k < thin_width; ++k) {
          factors[k][j] = r == wanted ? in[static_cast<std::size_t>(k) * matrix.rows + r] : 0;
        }
      }
      team.each(patch.width, [&](int c) QCOMM_LAMBDA {
        const Array<T, depth> x{{rows[0][c], rows[1][c], rows[2][c], rows[3][c]}};
        for (int k = 0; k < thin_width; ++k) {
          vector(k)[c] += (product(x[0], factors[k][0]) + product(x[1], factors[k][1])) +
                          (product(x[2], factors[k][2]) + product(x[3], factors[k][3]));
        }
      });
    }
  }
};

template <class T>
struct AddSlabs {
  static constexpr const char* label = "qcomm::slabs";
  static constexpr std::size_t length = 1024;

  const T* slabs;
  std::size_t count;
  std::size_t size;  ///< Of one slab's sums.
  T* out;

  [[nodiscard]] std::size_t parts() const { return divide_up(size, length); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * length;
    const auto n = static_cast<int>(lesser(size - first, std::size_t{length}));
    T* const to = out + first;
    team.each(n, [&](int i) QCOMM_LAMBDA { to[i] = 0; });
    for (std::size_t slab = 0; slab < count; ++slab) {
      const T* const from = slabs + slab * size + first;
      team.each(n, [&](int i) QCOMM_LAMBDA { to[i] += from[i]; });
    }
  }
};

/// Adds `sign` times the outer products of four pairs of vectors to the matrix, or puts them there.
template <class T>
struct OuterProducts {
  static constexpr const char* label = "qcomm::outer";

  Matrix<T> matrix;
  std::size_t strip;
  const T* left;
  const T* right;
  T sign;
  bool replaces;
  RoundedProduct<T> product{};

  [[nodiscard]] QCOMM_INLINE Patches patches() const {
    return {matrix.rows, matrix.columns, strip};
  }
  [[nodiscard]] std::size_t parts() const { return patches().slabs() * patches().strips(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const Patches::Patch patch = patches()[item.part];
    const T* const thin = right + patch.first_column;
    const std::size_t stride = matrix.columns;
    const auto n = static_cast<int>(patch.end_row - patch.first_row);
    static_cast<void>(team.sum_rows(n, [&](int i, auto columns) QCOMM_LAMBDA {
      const std::size_t r = patch.first_row + static_cast<std::size_t>(i);
      T* const row = matrix.row(r) + patch.first_column;
      Array<T, thin_width> f;
      for (int k = 0; k < thin_width; ++k)
        f[k] = sign * left[static_cast<std::size_t>(k) * matrix.rows + r];
      if (replaces) columns.each(patch.width, [&](int c) QCOMM_LAMBDA { row[c] = 0; });
      columns.each(patch.width, [&](int c) QCOMM_LAMBDA {
        const T* const g = thin + c;
        row[c] = Float<T>::canonical(
            row[c] + ((product(f[0], g[0]) + product(f[1], g[stride])) +
                      (product(f[2], g[2 * stride]) + product(f[3], g[3 * stride]))));
      });
      return 0;
    }));
  }
};

/// The products of one matrix with `vectors` thin ones, which is a multiple of four.
template <class T, class Space>
class ThinProducts {
 public:
  ThinProducts(Launcher<Space>& launcher, Matrix<T> matrix, std::size_t vectors)
      : launcher_{&launcher}, matrix_{matrix}, vectors_{vectors} {}

  void times(const T* in, T* out) const {
    T* const scratch =
        launcher_->template take<T>(launcher_->teams() * RowProducts<T>::scratch_of_team);
    launcher_->run(vectors_ / thin_width, [&](std::size_t g) {
      return RowProducts<T>{matrix_, in + g * thin_width * matrix_.columns,
                            out + g * thin_width * matrix_.rows, scratch};
    });
  }

  void transpose_times(const T* in, T* out) const {
    const std::size_t slabs = Patches{matrix_.rows, matrix_.columns, strip}.slabs();
    const std::size_t size = thin_width * matrix_.columns;
    T* const sums = launcher_->template take<T>(slabs * size);
    for (std::size_t k = 0; k < vectors_; k += thin_width) {
      run(ColumnProducts<T>{matrix_, strip, in + k * matrix_.rows, sums});
      run(AddSlabs<T>{sums, slabs, size, out + k * matrix_.columns});
    }
  }

  /// Into `values`, which has the matrix's shape.
  void outer(const T* left, const T* right, T* values, T sign, bool replaces) const {
    for (std::size_t k = 0; k < vectors_; k += thin_width) {
      run(OuterProducts<T>{{values, matrix_.rows, matrix_.columns},
                           strip,
                           left + k * matrix_.rows,
                           right + k * matrix_.columns,
                           sign,
                           replaces && k == 0});
    }
  }

 private:
  /// A CPU streams long rows best, and a GPU needs many patches. The bits are the same.
  static constexpr std::size_t strip = Backend<Space>::is_device ? 256 : 4096;

  template <class Job>
  void run(const Job& job) const {
    launcher_->run(1, [&](std::size_t /*index*/) { return job; });
  }

  Launcher<Space>* launcher_;
  Matrix<T> matrix_;
  std::size_t vectors_;
};

}  // namespace qcomm::detail
