#pragma once

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/files.hpp"

// Streams that every release must go on reading. A file is named RECIPE.DIGEST.qcmp, where the
// digest is of its decoded bits. To add one, add a recipe and run the tests of this folder once
// with QCOMM_ADD_GOLDEN=1. A recipe that has a file is never written again.

namespace qcomm::test {

struct Recipe {
  std::string name;
  AnyCompressor compressor;
  Field field;
  Shape shape;
};

/// Each is stored once for float and once for double.
inline std::vector<Recipe> golden_recipes() {
  using B = ErrorBounded;
  constexpr Effort compact = Effort::compact;
  constexpr Effort smallest = Effort::smallest;
  std::vector<Recipe> recipes{
      {"absolute_1d", B{.absolute = 0.01}, Field::smooth, Shape{301}},
      {"absolute_wide", B{.absolute = 1e-5}, Field::noisy, Shape{70}},
      {"absolute_3d", B{.absolute = 1e-3}, Field::smooth, {8, 9, 10}},
      {"empty_strip", B{.absolute = 1, .effort = compact}, Field::bad_ending, Shape{8700}},
      {"unpredictable", B{.relative = 1e-2}, Field::huge, Shape{400}},
      {"relative_2d", B{.relative = 1e-3}, Field::smooth, {19, 27}},
      {"relative_3d_compact", B{.relative = 1e-3, .effort = compact}, Field::smooth, {9, 13, 15}},
      {"pointwise_signs", B{.pointwise = 1e-2}, Field::spiky, {11, 17}},
      {"pointwise_compact", B{.pointwise = 1e-4, .effort = compact}, Field::smooth, {45, 51}},
      {"psnr_3d", B{.psnr = 50}, Field::noisy, {5, 7, 9}},
      {"psnr_compact", B{.psnr = 40, .effort = compact}, Field::noisy, Shape{1000}},
      {"specials", B{.absolute = 0.1}, Field::spiky, {4, 7, 9}},
      {"fill", B{.relative = 1e-2, .effort = compact, .fill = land}, Field::masked, {23, 37}},
      {"verbatim", B{.absolute = 1e-30}, Field::huge, Shape{40}},
      {"constant", B{.relative = 1e-3}, Field::terraces, Shape{500}},
      {"empty", B{.absolute = 1}, Field::smooth, Shape{0}},
      {"tiles_1d", B{.absolute = 2}, Field::terraces, Shape{33000}},
      {"tiles_2d", B{.absolute = 9, .effort = compact}, Field::smooth, {65, 515}},
      {"tiles_of_planes", B{.pointwise = 1e-3, .effort = compact}, Field::terraces, {131, 16, 16}},
      {"tiles_3d", B{.absolute = 2, .effort = compact}, Field::terraces, {9, 33, 257}},
      {"v3_four_states", B{.absolute = 1.5, .effort = compact}, Field::noisy, {130, 151}},
      {"v4_interpolated_1d", B{.absolute = 0.3, .effort = smallest}, Field::smooth, Shape{701}},
      {"v4_interpolated_2d", B{.psnr = 40, .effort = smallest}, Field::smooth, {190, 210}},
      {"v4_interpolated_3d", B{.relative = 0.02, .effort = smallest}, Field::smooth, {35, 37, 41}},
      {"v4_interpolated_fill",
       B{.absolute = 0.5, .effort = smallest, .fill = land},
       Field::masked,
       {45, 41}},
      {"v4_contexts_wide", B{.absolute = 1e-4, .effort = smallest}, Field::noisy, {5, 7, 9}},
      {"v4_contexts_specials", B{.pointwise = 0.01, .effort = smallest}, Field::spiky, {11, 17}},
      {"v4_quiet", B{.absolute = 2, .effort = compact}, Field::terraces, Shape{33000}},
      {"v4_four_extents", B{.absolute = 0.1}, Field::smooth, {2, 3, 5, 7}},
      {"v4_five_extents", Lossless{}, Field::smooth, {2, 2, 3, 4, 5}},
      {"lossless_signs", Lossless{}, Field::spiky, {11, 17}},
      {"lossless_tiles", Lossless{}, Field::terraces, {131, 16, 16}},
      {"rows", FrequencyAware{}, Field::spiky, {19, 12}},
      {"rows_without_shape", FrequencyAware{.effort = compact}, Field::noisy, Shape{700}},
      {"rows_that_repeat",
       FrequencyAware{.cold = 0.5, .scale = BoundScale::absolute},
       Field::terraces,
       {900, 5}},
      {"rows_in_tiles", FrequencyAware{.cold = 0.9, .effort = compact}, Field::smooth, {3, 6000}},
      {"rows_in_blocks",
       FrequencyAware{.cold = 30, .effort = compact},
       Field::terraces,
       {1030, 1021}}};
  for (const AnyCompressor& compressor : fixed_rate_compressors()) {
    std::string name = description_of(compressor);
    name = name.substr(0, name.find(','));
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    recipes.push_back({name, compressor, Field::smooth, Shape{131}});
  }
  for (const AnyCompressor& compressor : coarse_compressors()) {
    const std::string name = description_of(compressor);
    recipes.push_back({name.substr(0, name.find('(')), compressor, Field::noisy, Shape{1205}});
  }
  recipes.push_back({"sparse_batches", TopK{.fraction = 0.0001}, Field::smooth, Shape{530000}});
  return recipes;
}

inline std::filesystem::path golden_folder() {
  return std::filesystem::path{__FILE__}.parent_path() / "golden";
}

/// FNV-1a, which shares nothing with the code under test.
template <class T>
std::string digest_of(const std::vector<T>& values) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const std::byte byte : std::as_bytes(std::span{values})) {
    hash = (hash ^ static_cast<std::uint64_t>(byte)) * 0x100000001b3U;
  }
  return std::to_string(hash);
}

template <class T>
std::string golden_name(const Recipe& recipe) {
  return recipe.name + (sizeof(T) == 4 ? "_f32" : "_f64");
}

inline bool has_golden_file(const std::string& name) {
  const std::filesystem::directory_iterator files{golden_folder()};
  return std::any_of(begin(files), end(files),
                     [&](const auto& file) { return file.path().stem().stem() == name; });
}

template <class T>
void add_missing_golden_files() {
  for (const Recipe& recipe : golden_recipes()) {
    const std::string name = golden_name<T>(recipe);
    if (has_golden_file(name)) continue;
    const Bytes stream = AnyStream<T>::compress(
        recipe.compressor, make_field<T>(recipe.field, recipe.shape), recipe.shape);
    const std::string digest = digest_of(AnyStream<T>::decompress(recipe.compressor, stream));
    write_file(golden_folder() / detail::text(name, ".", digest, ".qcmp"), stream);
  }
}

}  // namespace qcomm::test
