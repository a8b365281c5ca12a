#include "idx.hpp"

#include <zlib.h>

#include <cerrno>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>

namespace demo {
namespace {

constexpr std::size_t word_bytes = 4;
constexpr std::size_t magic_of_byte_arrays = 0x800;  // The number of dimensions is added to it.

[[noreturn]] void throw_damaged(const std::filesystem::path& path, const std::string& reason) {
  throw std::runtime_error(path.string() + " is damaged (" + reason + "); get a fresh copy");
}

// Reading to the end makes zlib verify the checksum, and sizes nothing by an unchecked header.
std::vector<std::uint8_t> gunzip(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file{gzopen(path.c_str(), "rb"), gzclose};
  if (!file) {
    throw std::system_error(errno, std::generic_category(), "cannot open " + path.string());
  }

  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> chunk(1 << 16);
  int count = 0;
  while ((count = gzread(file.get(), chunk.data(), static_cast<unsigned>(chunk.size()))) > 0) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }

  int status = Z_OK;
  const char* message = gzerror(file.get(), &status);
  if (status == Z_BUF_ERROR) throw_damaged(path, "it is cut short");
  if (status == Z_DATA_ERROR) throw_damaged(path, "gzip's checks fail");
  if (status != Z_OK) throw std::runtime_error(std::string{"cannot read "} + message);
  return bytes;
}

std::size_t big_endian_word(const std::vector<std::uint8_t>& bytes, std::size_t index) {
  std::size_t word = 0;
  for (std::size_t i = 0; i < word_bytes; ++i) word = (word << 8U) | bytes[index * word_bytes + i];
  return word;
}

}  // namespace

IdxArray read_idx(const std::filesystem::path& path, std::size_t dimensions) {
  const std::vector<std::uint8_t> bytes = gunzip(path);
  const std::size_t header_bytes = word_bytes * (1 + dimensions);
  if (bytes.size() < header_bytes ||
      big_endian_word(bytes, 0) != magic_of_byte_arrays + dimensions) {
    throw_damaged(path, "it is not a " + std::to_string(dimensions) + "-dimensional IDX array");
  }

  IdxArray array;
  std::size_t promised = 1;
  for (std::size_t d = 0; d < dimensions; ++d) {
    const std::size_t extent = big_endian_word(bytes, 1 + d);
    if (extent == 0 || promised > std::numeric_limits<std::size_t>::max() / extent) {
      throw_damaged(path, "its header gives an extent of " + std::to_string(extent));
    }
    promised *= extent;
    array.extents.push_back(extent);
  }

  array.values.assign(bytes.begin() + static_cast<std::ptrdiff_t>(header_bytes), bytes.end());
  if (array.values.size() != promised) {
    throw_damaged(path, "its header promises " + std::to_string(promised) + " values, it holds " +
                            std::to_string(array.values.size()));
  }
  return array;
}

}  // namespace demo
