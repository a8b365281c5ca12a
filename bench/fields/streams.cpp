#include <array>
#include <cmath>
#include <filesystem>
#include <map>

#include "allreduce/timing.hpp"
#include "fields/field_table.hpp"
#include "fields/parts.hpp"
#include "fields/round_trip.hpp"
#include "support/numbers.hpp"

namespace bench {
namespace {

constexpr std::array bounds{1e-2, 1e-3, 1e-4};

struct Entry {
  std::string codec;  // "zfp", or an effort.
  Coder coder;        // At the timed bound.
  std::vector<double> ratios = {};
  double share_of_bound = 0;
  std::vector<double> compress_seconds = {};
  std::vector<double> decompress_seconds = {};
};

Coder make_coder(const std::string& codec, const Field& field, double bound) {
  return codec == "zfp" ? zfp_coder(field, bound) : qcomm_coder(field, bound, codec);
}

Entry measure_ratios(const std::string& codec, const Field& field) {
  Entry entry{codec, make_coder(codec, field, timed_bound)};
  for (const double bound : bounds) {
    const Coder coder = make_coder(codec, field, bound);
    entry.ratios.push_back(field.bytes() / static_cast<double>(coder.compress()));
    raw::Values restored = blank_copy(field);
    coder.decompress(restored);
    // zfp is known to break its bound on NaN and Inf.
    if (codec == "zfp") continue;
    entry.share_of_bound = std::max(entry.share_of_bound, verify(field, restored, bound));
  }
  return entry;
}

// The codecs take turns, so that a slow spell of the machine falls on all of them.
void take_samples(std::vector<Entry>& entries, const Field& field, double budget) {
  // A small field is coded several times in a turn, so that the clock does not count.
  const int calls = static_cast<int>(std::clamp(0x1p20 / field.bytes(), 1.0, 256.0));
  const auto seconds_a_call = [calls](const auto& work) {
    const auto batch = [&] {
      for (int call = 0; call < calls; ++call) work();
    };
    return seconds_of(batch) / calls;
  };
  raw::Values restored = blank_copy(field);
  const auto round = [&] {
    for (Entry& entry : entries) {
      entry.compress_seconds.push_back(seconds_a_call(entry.coder.compress));
      entry.decompress_seconds.push_back(seconds_a_call([&] { entry.coder.decompress(restored); }));
    }
  };
  budget *= static_cast<double>(entries.size());
  for (std::size_t left = samples_within(budget, seconds_of(round)); left > 0; --left) round();
}

FieldRow row_of(const Field& field, const Entry& entry, const Entry& zfp) {
  const double compress = median(entry.compress_seconds);
  const double decompress = median(entry.decompress_seconds);
  FieldRow row{&field, {entry.ratios.begin(), entry.ratios.end()}};
  row.figures.insert(row.figures.end(), {field.bytes() / compress, field.bytes() / decompress});
  if (&entry == &zfp) return row;
  row.figures.insert(row.figures.end(),
                     {median(zfp.compress_seconds) / compress,
                      median(zfp.decompress_seconds) / decompress, entry.share_of_bound});
  return row;
}

Report report_for(const std::string& codec, const std::string& figures_file) {
  std::vector<Column> columns{
      {"ratio_1e-2", "at 1e-2", Unit::factor},
      {"ratio_1e-3", "at 1e-3", Unit::factor},
      {"ratio_1e-4", "at 1e-4", Unit::factor},
      {"compress_bytes_per_second", "compress", Unit::low_bytes_per_second},
      {"decompress_bytes_per_second", "decompress", Unit::low_bytes_per_second}};
  if (codec != "zfp") {
    columns.insert(columns.end(), {{"compress_over_zfp", "comp./zfp", Unit::factor},
                                   {"decompress_over_zfp", "decomp./zfp", Unit::factor},
                                   {"error_over_bound", "error/bound", Unit::fine_share}});
  }
  return {"Streams: " + codec, "streams/" + codec, columns, figures_file};
}

}  // namespace

void run_streams(const FieldSettings& settings) {
  std::vector<std::string> codecs = settings.efforts;
  codecs.insert(codecs.begin(), "zfp");
  std::map<std::string, std::vector<FieldRow>> rows;
  for (const Field& field : settings.fields) {
    std::vector<Entry> entries;
    entries.reserve(codecs.size());
    for (const std::string& codec : codecs) entries.push_back(measure_ratios(codec, field));
    take_samples(entries, field, settings.seconds);
    for (const Entry& entry : entries) {
      rows[entry.codec].push_back(row_of(field, entry, entries.front()));
    }
  }
  for (const std::string& codec : codecs) {
    print_with_mean(report_for(codec, settings.figures_file), rows[codec]);
  }
}

void run_curves(const FieldSettings& settings, const std::string& folder) {
  std::vector<std::string> codecs = settings.efforts;
  codecs.emplace_back("zfp");
  for (const Field& field : settings.fields) {
    if (field.fill) continue;
    const bool floats = std::holds_alternative<std::vector<float>>(field.values);
    const double count = field.bytes() / (floats ? 4 : 8);
    std::string name = field.name;
    for (std::size_t d = 0; d < field.extents.size(); ++d)
      name += (d == 0 ? "_" : "x") + std::to_string(field.extents[d]);
    raw::write_bytes(std::filesystem::path{folder} / (name + (floats ? ".f32" : ".f64")),
                     raw::bytes_of(field.values));
    for (const std::string& codec : codecs) {
      std::vector<double> bits;
      std::vector<double> psnr;
      for (int step = 0; step < 9; ++step) {
        const Coder coder = make_coder(codec, field, std::pow(10, -1 - step / 2.0));
        bits.push_back(8 * static_cast<double>(coder.compress()) / count);
        raw::Values restored = blank_copy(field);
        coder.decompress(restored);
        psnr.push_back(raw::distortion_of(field.values, restored, field.fill).psnr);
      }
      add_series(settings.figures_file, "curves/" + field.name + "/" + codec + "/bits", bits);
      add_series(settings.figures_file, "curves/" + field.name + "/" + codec + "/psnr", psnr);
    }
  }
}

}  // namespace bench
