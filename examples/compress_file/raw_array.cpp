#include "raw_array.hpp"

#include <bit>
#include <charconv>
#include <fstream>
#include <stdexcept>
#include <system_error>

namespace raw {
namespace {

static_assert(std::endian::native == std::endian::little, "Files are read as they lie in memory.");

std::size_t size_of(const std::filesystem::path& file) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(file, error);
  if (error) throw std::runtime_error("cannot read " + file.string() + ": " + error.message());
  return size;
}

void read_into(const std::filesystem::path& file, std::span<std::byte> bytes) {
  std::ifstream stream(file, std::ios::binary);
  stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  if (!stream) throw std::runtime_error("cannot read " + file.string());
}

// It divides, since a product of the extents could overflow.
bool is_product(std::size_t size, std::size_t width, const Extents& extents) {
  for (const std::size_t extent : extents) {
    if (size % extent != 0) return false;
    size /= extent;
  }
  return size == width;
}

}  // namespace

std::optional<qcomm::Effort> parse_effort(const std::string& text) {
  if (text == "fast") return qcomm::Effort::fast;
  if (text == "compact") return qcomm::Effort::compact;
  if (text == "smallest") return qcomm::Effort::smallest;
  return std::nullopt;
}

std::optional<qcomm::ElementType> parse_type(const std::string& text) {
  if (text == "f32") return qcomm::ElementType::float32;
  if (text == "f64") return qcomm::ElementType::float64;
  return std::nullopt;
}

std::optional<Extents> parse_extents(const std::string& text) {
  Extents extents;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); extents.size() < 5;) {
    const auto [rest, error] = std::from_chars(next, end, extents.emplace_back());
    if (error != std::errc{} || extents.back() == 0) break;
    if (rest == end) return extents;
    if (*rest != 'x') break;
    next = rest + 1;
  }
  return std::nullopt;
}

std::optional<qcomm::ElementType> type_in_name(const std::filesystem::path& file) {
  const std::string extension = file.extension().string();
  return extension.empty() ? std::nullopt : parse_type(extension.substr(1));
}

std::optional<Extents> extents_in_name(const std::filesystem::path& file) {
  const std::string stem = file.stem().string();
  const std::size_t mark = stem.rfind('_');
  return mark == std::string::npos ? std::nullopt : parse_extents(stem.substr(mark + 1));
}

qcomm::Shape shape_of(const Extents& extents) {
  if (extents.size() == 5) return {extents[0], extents[1], extents[2], extents[3], extents[4]};
  if (extents.size() == 4) return {extents[0], extents[1], extents[2], extents[3]};
  if (extents.size() == 3) return {extents[0], extents[1], extents[2]};
  if (extents.size() == 2) return {extents[0], extents[1]};
  return qcomm::Shape{extents.at(0)};
}

Values zeros(qcomm::ElementType type, std::size_t count) {
  if (type == qcomm::ElementType::float32) return std::vector<float>(count);
  return std::vector<double>(count);
}

std::span<const std::byte> bytes_of(const Values& values) {
  return std::visit([](const auto& typed) { return std::as_bytes(std::span{typed}); }, values);
}

Values read_array(const std::filesystem::path& file, qcomm::ElementType type,
                  const Extents& extents) {
  const std::size_t size = size_of(file);
  const std::size_t width = type == qcomm::ElementType::float32 ? sizeof(float) : sizeof(double);
  if (!is_product(size, width, extents)) {
    std::string shape;
    for (const std::size_t extent : extents) {
      shape += (shape.empty() ? "" : "x") + std::to_string(extent);
    }
    throw std::runtime_error(file.string() + " has " + std::to_string(size) +
                             " bytes, which does not match " + shape + " values of " +
                             std::to_string(width) + " bytes; check the shape and the type");
  }
  Values values = zeros(type, size / width);
  std::visit([&](auto& typed) { read_into(file, std::as_writable_bytes(std::span{typed})); },
             values);
  return values;
}

std::vector<std::byte> read_bytes(const std::filesystem::path& file) {
  std::vector<std::byte> bytes(size_of(file));
  read_into(file, bytes);
  return bytes;
}

void write_bytes(const std::filesystem::path& file, std::span<const std::byte> bytes) {
  std::ofstream stream(file, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  stream.close();
  if (!stream) throw std::runtime_error("cannot write " + file.string());
}

}  // namespace raw
