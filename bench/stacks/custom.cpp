#include <array>
#include <string>
#include <vector>

#include "codecs/codec_timer.hpp"
#include "custom/linear8.hpp"
#include "stacks/parts.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

struct Samples {
  std::string name;
  std::vector<double> encodes{};
  std::vector<double> decodes{};
  double error = 0;

  void add(const CodecFigures& figures) {
    encodes.push_back(figures.encode);
    decodes.push_back(figures.decode);
    error = figures.error;
  }

  [[nodiscard]] double encode() const { return median(encodes); }
  [[nodiscard]] double decode() const { return median(decodes); }
  [[nodiscard]] double both() const { return encode() + decode(); }
};

void compare(std::size_t bytes, const std::string& key, const StackSettings& settings) {
  const CodecTimer<Kokkos::DefaultExecutionSpace> timer(bytes / sizeof(float), 0.05);
  std::array<Samples, 3> rows{{{"block8"}, {"block8-nearest"}, {"custom"}}};
  auto& [built_in, nearest, own] = rows;
  for (int round = 0; round < 5; ++round) {
    built_in.add(timer.measure(qcomm::BlockQuantizer{.bits = 8}));
    nearest.add(
        timer.measure(qcomm::BlockQuantizer{.bits = 8, .rounding = qcomm::Rounding::nearest}));
    own.add(timer.measure(qcomm::Custom{custom::Linear8{}}));
  }

  Report report("The example's rule beside the built-in codec, " + size_name(bytes),
                "stacks/custom/" + size_name(bytes),
                {{"encode_bytes_per_second", "encode", Unit::bytes_per_second},
                 {"decode_bytes_per_second", "decode", Unit::bytes_per_second},
                 {"encode_share", "enc/block8", Unit::share},
                 {"decode_share", "dec/block8", Unit::share},
                 {"share", "both", Unit::share},
                 {"error", "error", Unit::error}},
                settings.figures_file);
  const auto size = static_cast<double>(bytes);
  for (const Samples& row : rows) {
    report.add(row.name,
               {size / row.encode(), size / row.decode(), built_in.encode() / row.encode(),
                built_in.decode() / row.decode(), built_in.both() / row.both(), row.error});
  }
  add_figure(settings.figures_file, key, built_in.both() / own.both());
  add_figure(settings.figures_file, key + "_encode", built_in.encode() / own.encode());
  add_figure(settings.figures_file, key + "_decode", built_in.decode() / own.decode());
}

}  // namespace

void run_custom(const StackSettings& settings) {
  const Kokkos::ScopeGuard kokkos;
  compare(std::size_t{64} << 20U, "custom_speed_share", settings);
  compare(std::size_t{128} << 10U, "custom_speed_share_in_cache", settings);
}

}  // namespace bench
