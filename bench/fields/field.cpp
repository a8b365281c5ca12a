#include "fields/field.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <iostream>
#include <numeric>
#include <set>
#include <stdexcept>
#include <utility>

#include "support/numbers.hpp"

namespace bench {
namespace {

constexpr float netcdf_fill = 9.96921e36F;

template <class T>
std::optional<double> find_fill(const std::vector<T>& values) {
  // Files of doubles spell it with six digits or with all of them.
  const auto found = std::find_if(values.begin(), values.end(), [](double value) {
    return std::abs(value / netcdf_fill - 1) < 1e-8;
  });
  return found == values.end() ? std::nullopt : std::optional<double>{*found};
}

/// Plane waves, each shorter and weaker than the last, and Gaussian noise.
template <class T>
std::vector<T> waves(const raw::Extents& extents, double noise) {
  const std::vector<float> normal = gaussian(
      0, std::accumulate(extents.begin(), extents.end(), std::size_t{1}, std::multiplies{}));
  std::vector<T> values(normal.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    double value = noise * normal[i];
    for (std::size_t wave = 0; wave < 6; ++wave) {
      const auto octave = static_cast<double>(1U << wave);
      double phase = 0;
      std::size_t rest = i;
      for (std::size_t d = extents.size(); d-- > 0; rest /= extents[d]) {
        phase += 0.02 * octave * normal[3 * wave + d] * static_cast<double>(rest % extents[d]);
      }
      value += std::sin(phase) / octave;
    }
    values[i] = static_cast<T>(value);
  }
  return values;
}

template <class T>
Field generated(const std::string& name, const raw::Extents& extents, double noise) {
  return {"generated-" + name, extents, waves<T>(extents, noise)};
}

Field generated_ocean() {
  Field ocean = generated<float>("fill", {384, 320}, 2e-3);
  for (float& value : std::get<std::vector<float>>(ocean.values)) {
    if (value > 0.5F) value = netcdf_fill;
  }
  ocean.fill = netcdf_fill;
  return ocean;
}

template <class T>
std::vector<T> cycle_slices(const std::vector<T>& values, std::size_t period, std::size_t first,
                            std::size_t slices) {
  const std::size_t length = values.size() / period;
  std::vector<T> result(slices * length);
  for (std::size_t slice = 0; slice < slices; ++slice) {
    std::copy_n(&values[(first + slice) % period * length], length, &result[slice * length]);
  }
  return result;
}

}  // namespace

std::vector<Field> read_fields(const std::string& folder, bool announce) {
  const std::string form = "an array named like name_D0xD1xD2.f32 or name_D0.f64";
  const std::set<std::filesystem::path> files(std::filesystem::directory_iterator(folder), {});
  std::vector<Field> fields;
  for (const std::filesystem::path& file : files) {
    const auto type = raw::type_in_name(file);
    const auto extents = raw::extents_in_name(file);
    if (!type || !extents) {
      if (announce) std::cout << "Skipping " << file.string() << ": not " << form << ".\n";
      continue;
    }
    const std::string stem = file.stem().string();
    Field field{stem.substr(0, stem.rfind('_')), *extents, raw::read_array(file, *type, *extents)};
    field.fill = std::visit([](const auto& values) { return find_fill(values); }, field.values);
    // Names are keys in the figures.
    const auto has_name = [&field](const Field& other) { return other.name == field.name; };
    if (std::any_of(fields.begin(), fields.end(), has_name)) field.name = file.filename().string();
    fields.push_back(std::move(field));
  }
  if (fields.empty()) throw std::runtime_error("no file in " + folder + " is " + form);
  return fields;
}

std::vector<Field> generated_fields() {
  return {generated<float>("3d", {48, 96, 128}, 1e-3), generated<float>("2d", {400, 500}, 5e-3),
          generated<float>("1d", {50'000}, 2e-2), generated<double>("1d-double", {150'000}, 1e-2),
          generated_ocean()};
}

Field smooth_field(std::size_t side) {
  std::vector<float> values(side * side * side);
  const auto place = [side](std::size_t index) {
    return static_cast<double>(index % side) / static_cast<double>(side);
  };
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double x = place(i);
    const double y = place(i / side);
    const double z = place(i / side / side);
    const double distance = std::hypot(x - 0.4, y - 0.6, z - 0.5);
    values[i] = static_cast<float>(std::sin(7 * x + 3 * y) * std::cos(5 * z - 2 * x * y) +
                                   std::exp(-20 * distance * distance));
  }
  return {.name = "smooth",
          .extents = {side, side, side},
          .values = std::move(values),
          .is_apart = true};
}

Field repeated(const Field& field, std::size_t bytes, std::size_t first) {
  const std::size_t period = field.extents.front();
  const std::size_t slice_bytes = raw::bytes_of(field.values).size() / period;
  raw::Extents extents = field.extents;
  extents.front() = std::max<std::size_t>(bytes / slice_bytes, 1);
  const auto cycle = [&](const auto& values) -> raw::Values {
    return cycle_slices(values, period, first, extents.front());
  };
  return {field.name, extents, std::visit(cycle, field.values), field.fill};
}

}  // namespace bench
