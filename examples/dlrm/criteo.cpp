#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "clicks.hpp"
#include "compress_file/raw_array.hpp"

namespace dlrm {
namespace {

namespace fs = std::filesystem;
using std::to_string;

float logarithmic(float x) { return std::copysign(std::log1p(std::abs(x)), x); }

/// Gives a table's ids rows in the order of their first appearance. Row 0 is for an empty field.
using Dictionary = std::unordered_map<std::uint64_t, std::int32_t>;

template <class Integer>
Integer parse_field(std::string_view text, int base, std::size_t field) {
  Integer value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error == std::errc{} && rest == text.data() + text.size()) return value;
  throw std::invalid_argument("field " + to_string(field + 1) + " is '" +
                              std::string{text.substr(0, 40)} + "', which is not a " +
                              (base == 16 ? "hexadecimal id" : "whole number"));
}

/// Without spaces around it, or the ".0" that a column with gaps gets in a data frame.
std::string_view value_in(std::string_view cell) {
  cell = cell.substr(0, cell.find_last_not_of(' ') + 1);
  cell.remove_prefix(std::min(cell.find_first_not_of(' '), cell.size()));
  if (cell.size() > 2 && cell.ends_with(".0")) cell.remove_suffix(2);
  return cell;
}

Sample parse_line(std::string_view line, std::array<Dictionary, table_count>& dictionaries) {
  constexpr std::size_t fields = 1 + number_count + table_count;
  const auto found = std::ranges::count(line, '\t') + 1;
  if (std::cmp_not_equal(found, fields)) {
    throw std::invalid_argument("it has " + to_string(found) + " tab-separated fields, not " +
                                to_string(fields));
  }
  Sample sample{};
  for (std::size_t field = 0; field < fields; ++field) {
    const std::string_view cell = line.substr(0, line.find('\t'));
    line.remove_prefix(std::min(cell.size() + 1, line.size()));
    const std::string_view text = value_in(cell);
    if (field == 0) {
      if (text != "0" && text != "1") {
        throw std::invalid_argument("the label is '" + std::string{text.substr(0, 40)} +
                                    "'; it must be 0 or 1, and a log has no header");
      }
      sample.clicked = text == "1";
    } else if (text.empty()) {
      continue;
    } else if (field <= number_count) {
      const auto number = parse_field<std::int64_t>(text, 10, field);
      sample.numbers[field - 1] = logarithmic(static_cast<float>(number));
    } else {
      const std::size_t table = field - 1 - number_count;
      Dictionary& rows = dictionaries[table];
      const auto id = parse_field<std::uint64_t>(text, 16, field);
      const auto next_row = static_cast<std::int32_t>(rows.size() + 1);
      sample.ids[table] = rows.try_emplace(id, next_row).first->second;
    }
  }
  return sample;
}

/// Takes off what editors add: a byte-order mark, which files that were joined have in the middle,
/// and carriage returns.
std::string_view bare(std::string_view line) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  if (line.starts_with(mark)) line.remove_prefix(mark.size());
  return line.substr(0, line.find_last_not_of('\r') + 1);
}

/// Throws if the line shows that the file is not plain text.
void check_text(const fs::path& file, std::string_view line) {
  const auto refuse = [&](const char* why) { throw std::runtime_error(file.string() + why); };
  if (line.starts_with("\x1f\x8b")) refuse(" is compressed; unpack it with gunzip");
  if (line.find('\0') != std::string_view::npos) refuse(" is UTF-16 or binary; save it as UTF-8");
  if (line.find('\r') != std::string_view::npos) {
    refuse(" ends lines with a carriage return alone; save it with LF or CRLF");
  }
}

std::vector<Sample> read_log(const fs::path& file, std::size_t most) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot open " + file.string());
  std::array<Dictionary, table_count> dictionaries;
  std::vector<Sample> samples;
  std::string whole;
  for (std::size_t number = 1; samples.size() < most && std::getline(stream, whole); ++number) {
    const std::string_view line = bare(whole);
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    check_text(file, line);
    try {
      samples.push_back(parse_line(line, dictionaries));
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(file.string() + ", line " + to_string(number) + ": " + error.what());
    }
  }
  if (stream.bad()) throw std::runtime_error("cannot read " + file.string());
  return samples;
}

/// The count is in the names of the files.
std::size_t samples_in(const fs::path& folder) {
  std::vector<std::size_t> counts;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& file = entry.path();
    const std::optional extents = raw::extents_in_name(file);
    if (extents && file.filename().string().starts_with("criteo-labels_")) {
      counts.push_back(extents->front());
    }
  }
  if (counts.size() == 1) return counts[0];
  throw std::runtime_error(folder.string() + " has " + to_string(counts.size()) +
                           " files named like criteo-labels_N.i32; it must have one");
}

/// Reads any values of four bytes, as floats.
std::vector<float> read_words(const fs::path& file, const raw::Extents& extents) {
  return std::get<std::vector<float>>(raw::read_array(file, qcomm::ElementType::float32, extents));
}

std::vector<Sample> read_arrays(const fs::path& folder, std::size_t most) {
  // Ids are rows as they stand, so one stray value would ask for a table beyond any memory.
  constexpr std::uint32_t most_rows = 50'000'000;
  const std::size_t count = samples_in(folder);
  const std::string n = to_string(count);
  const auto labels = read_words(folder / ("criteo-labels_" + n + ".i32"), {count});
  const auto ids = read_words(folder / ("criteo-ids_" + n + "x26.i32"), {count, table_count});
  const auto dense = read_words(folder / ("criteo-dense_" + n + "x13.f32"), {count, number_count});

  std::vector<Sample> samples(std::min(count, most));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto refuse = [&](const std::string& what) {
      throw std::runtime_error(folder.string() + ", sample " + to_string(i + 1) + ": " + what);
    };
    const auto label = std::bit_cast<std::int32_t>(labels[i]);
    if (label != 0 && label != 1) refuse("the label is " + to_string(label) + ", not 0 or 1");
    samples[i].clicked = label == 1;
    for (std::size_t k = 0; k < number_count; ++k) {
      const float number = dense[i * number_count + k];
      if (!std::isfinite(number)) refuse("number " + to_string(k + 1) + " is not finite");
      samples[i].numbers[k] = logarithmic(number);
    }
    for (std::size_t table = 0; table < table_count; ++table) {
      const auto id = std::bit_cast<std::int32_t>(ids[i * table_count + table]);
      if (static_cast<std::uint32_t>(id) >= most_rows) {
        refuse("id " + to_string(table + 1) + " is " + to_string(id) + "; it must be from 0 to " +
               to_string(most_rows - 1));
      }
      samples[i].ids[table] = id;
    }
  }
  return samples;
}

}  // namespace

Clicks read_criteo(const fs::path& path, std::size_t most) {
  const fs::path source = fs::is_directory(path / "criteo") ? path / "criteo" : path;
  Clicks clicks{
      .name = source.string(),
      .samples = fs::is_directory(source) ? read_arrays(source, most) : read_log(source, most)};
  if (clicks.samples.size() < Clicks::fewest) {
    throw std::runtime_error(clicks.name + " has " + to_string(clicks.samples.size()) +
                             " samples; it takes " + to_string(Clicks::fewest) +
                             " to hold one out");
  }
  return clicks;
}

}  // namespace dlrm
