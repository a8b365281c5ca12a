#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <qcomm/compressors/effort.hpp>
#include <qcomm/core/shape.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <span>
#include <string>
#include <variant>
#include <vector>

/// Files of little-endian floats or doubles with no header. Failures throw std::runtime_error.
namespace raw {

using Values = std::variant<std::vector<float>, std::vector<double>>;
using Extents = std::vector<std::size_t>;  ///< One to five, the slowest first.

/// Reads "fast", "compact" or "smallest".
std::optional<qcomm::Effort> parse_effort(const std::string& text);

/// Reads "f32" or "f64".
std::optional<qcomm::ElementType> parse_type(const std::string& text);
/// Reads "100", "20x30" or "4x20x30".
std::optional<Extents> parse_extents(const std::string& text);

/// What a name such as "wind_20x30.f32" says.
std::optional<qcomm::ElementType> type_in_name(const std::filesystem::path& file);
std::optional<Extents> extents_in_name(const std::filesystem::path& file);

qcomm::Shape shape_of(const Extents& extents);
Values zeros(qcomm::ElementType type, std::size_t count);
std::span<const std::byte> bytes_of(const Values& values);

/// The file must hold exactly that many values.
Values read_array(const std::filesystem::path& file, qcomm::ElementType type,
                  const Extents& extents);
std::vector<std::byte> read_bytes(const std::filesystem::path& file);
void write_bytes(const std::filesystem::path& file, std::span<const std::byte> bytes);

}  // namespace raw
