// Stores a cosmological density so that its power spectrum and the masses of its peaks change by at
// most 1%: with the best single bound, and with a bound for each region. It needs no MPI.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <qcomm/planning/regions.hpp>
#include <span>
#include <stdexcept>
#include <vector>

#include "command_line.hpp"
#include "universe.hpp"

namespace {

constexpr const char* usage = R"(usage: cosmology [OPTION VALUE]...

  --side N       cells along each axis, from 8 to 512 (default: 96)
  --block N      the same for a region (default: 16)
  --deviation D  of the density's logarithm, from 0.1 to 4; more is clumpier (default: 1.8)
  --seed N       for the density (default: 1)
)";

void run(const demo::CommandLine& line) {
  const auto side = static_cast<int>(line.whole("--side", 8, 512).value_or(96));
  const std::size_t block = line.whole("--block", 4, 512).value_or(16);
  const double deviation = line.number("--deviation").value_or(1.8);
  if (!(deviation >= 0.1) || deviation > 4)
    throw std::invalid_argument("--deviation takes 0.1 to 4");
  Cube cube{side};
  const std::vector<float> density =
      generate_density(cube, deviation, line.whole("--seed", 0, 1'000'000).value_or(1));
  const std::vector<double> spectrum = power_spectrum(cube, density);
  const std::vector<double> masses = peak_masses(side, density);
  const auto spectrum_change = [&](std::span<const float> restored) {
    return largest_change(spectrum, power_spectrum(cube, restored));
  };
  const auto mass_change = [&](std::span<const float> restored) {
    return largest_change(masses, peak_masses(side, restored));
  };

  const qcomm::Shape shape{side, side, side};
  const qcomm::RegionChoice choice = qcomm::choose_region_bounds(
      density, {.shape = shape, .block = {block, block, block}, .budget = 0.01},
      [&](std::span<const float> restored) {
        return std::max(spectrum_change(restored), mass_change(restored));
      });

  std::printf("%d^3 generated cells with %zu peaks, in %zu regions\n\n", side, masses.size(),
              choice.regions.bounds.size());
  std::printf("            ratio  spectrum  masses  bounds\n");
  const auto report = [&](const char* name, const std::vector<std::byte>& stream) {
    std::vector<float> restored(density.size());
    qcomm::decompress(choice.compressor, stream, restored);
    const qcomm::StreamInfo info = qcomm::inspect(stream);
    std::printf("%s %7.2f %8.2f%% %6.2f%%  ", name,
                4 * double(density.size()) / double(stream.size()), 100 * spectrum_change(restored),
                100 * mass_change(restored));
    if (!info.regions.bounds.empty())
      std::printf("%.3g to ", std::ranges::min(info.regions.bounds));
    std::printf("%.3g\n", info.bound.value_or(0));
  };
  const qcomm::ErrorBounded single{.absolute = choice.single_bound,
                                   .effort = qcomm::Effort::smallest};
  report("one bound", qcomm::compress(single, density, shape));
  report("by region", qcomm::compress_regions(choice.compressor, density, choice.regions, shape));
  const double gain = choice.ratio / choice.single_ratio;
  std::printf("\nBounds by region are %.2f times as good%s.\n", gain,
              gain < 1.3 ? ", which is less than the 1.3 hoped for" : "");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const demo::CommandLine line({argv + 1, argv + argc},
                                 {"--side", "--block", "--deviation", "--seed"}, {"-h,--help"});
    if (line.has("--help")) {
      std::fputs(usage, stdout);
    } else {
      run(line);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cosmology: %s\n", error.what());
    return 1;
  }
}
