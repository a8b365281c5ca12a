#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <span>
#include <variant>
#include <vector>

namespace qcomm::test {

enum class Type { float32, float64, bfloat16 };

/// How a buffer is passed: as a span, as a View of two dimensions, or as a list of such Views.
enum class Form { span, view, list };

struct Extents {
  std::size_t rows = 0;
  std::size_t columns = 1;

  [[nodiscard]] std::size_t count() const { return rows * columns; }
};

struct Layout {
  Form form = Form::span;
  std::vector<Extents> tensors{};  ///< Only a list may have more or fewer than one.
  bool is_left = false;            ///< Whether the Views have the strides of `LayoutLeft`.
  Type type = Type::float32;

  [[nodiscard]] std::size_t count() const;
};

/// The nearest value that the type holds.
double rounded(double value, Type type);

/// A buffer argument whose type, form and layout are chosen at run time.
class Argument {
 public:
  template <class T>
  struct Typed {
    using View =
        Kokkos::View<T**, Kokkos::LayoutStride, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

    std::vector<T> memory;
    std::vector<View> views;
  };

  /// The values are those of the tensors in turn, each in row-major order.
  Argument(const Layout& layout, const std::vector<double>& values);
  Argument(const Argument&) = delete;
  Argument& operator=(const Argument&) = delete;

  /// Neither this nor a call's reading of the argument allocates.
  void assign(const std::vector<double>& values);
  [[nodiscard]] std::vector<double> values() const;

  Form form;
  std::variant<Typed<float>, Typed<double>, Typed<BFloat16>> typed;
};

}  // namespace qcomm::test
