#include "support/argument.hpp"

#include <bit>
#include <cstdint>

namespace qcomm::test {
namespace {

void store(double value, float& to) { to = static_cast<float>(value); }
void store(double value, double& to) { to = value; }

void store(double value, BFloat16& to) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  to.bits = static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

double widen(float value) { return value; }
double widen(double value) { return value; }
double widen(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

template <class T>
void lay_out(Argument::Typed<T>& typed, const Layout& layout) {
  typed.memory.resize(layout.count());
  T* next = typed.memory.data();
  for (const auto [rows, columns] : layout.tensors) {
    const bool is_left = layout.is_left && layout.form != Form::span;
    typed.views.emplace_back(next, is_left ? Kokkos::LayoutStride{rows, 1, columns, rows}
                                           : Kokkos::LayoutStride{rows, columns, columns, 1});
    next += rows * columns;
  }
}

template <class Variant, class Visit>
void each_element(Variant& variant, const Visit& visit) {
  const auto each = [&](auto& typed) {
    for (const auto& view : typed.views) {
      for (std::size_t i = 0; i < view.extent(0); ++i) {
        for (std::size_t j = 0; j < view.extent(1); ++j) visit(view(i, j));
      }
    }
  };
  std::visit(each, variant);
}

}  // namespace

std::size_t Layout::count() const {
  std::size_t total = 0;
  for (const Extents& tensor : tensors) total += tensor.count();
  return total;
}

double rounded(double value, Type type) {
  if (type != Type::bfloat16) return type == Type::float32 ? static_cast<float>(value) : value;
  BFloat16 narrow{};
  store(value, narrow);
  return widen(narrow);
}

Argument::Argument(const Layout& layout, const std::vector<double>& values) : form{layout.form} {
  if (layout.type == Type::float64) typed.emplace<Typed<double>>();
  if (layout.type == Type::bfloat16) typed.emplace<Typed<BFloat16>>();
  std::visit([&](auto& held) { lay_out(held, layout); }, typed);
  assign(values);
}

void Argument::assign(const std::vector<double>& values) {
  std::size_t next = 0;
  each_element(typed, [&](auto& element) { store(values.at(next++), element); });
}

std::vector<double> Argument::values() const {
  std::vector<double> all;
  each_element(typed, [&](const auto& element) { all.push_back(widen(element)); });
  return all;
}

}  // namespace qcomm::test
