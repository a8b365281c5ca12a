#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <vector>

namespace qcomm::test {

inline std::vector<std::byte> read_file(const std::filesystem::path& path) {
  std::vector<std::byte> bytes(std::filesystem::file_size(path));
  std::ifstream{path, std::ios::binary}.read(reinterpret_cast<char*>(bytes.data()),
                                             std::ssize(bytes));
  return bytes;
}

inline void write_file(const std::filesystem::path& path, const std::vector<std::byte>& bytes) {
  std::ofstream{path, std::ios::binary}.write(reinterpret_cast<const char*>(bytes.data()),
                                              std::ssize(bytes));
}

}  // namespace qcomm::test
