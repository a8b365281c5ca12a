#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/device_checksum.hpp>
#include <qcomm/streams/detail/envelope.hpp>
#include <span>

// The envelope of a stream in device memory. Only the header and the checksum visit the host.

namespace qcomm::detail {

/// Writes the header and the checksum around the message. They are complete on return.
template <class Space>
void seal_on_device(Launcher<Space>& launcher, std::span<const std::byte> header,
                    std::span<std::byte> stream) {
  Backend<Space>::copy(launcher.space(), stream.data(), header.data(), header.size());
  const std::uint64_t sum = checksum_of_sealed(launcher, stream);
  Backend<Space>::copy(launcher.space(), stream.last(checksum_bytes).data(), &sum, sizeof sum);
  Backend<Space>::fence(launcher.space());
}

/// The envelope's summary lies in the launcher's memory. Its compressor's description may have up
/// to 64 KiB, or `description` bytes.
template <class Space>
Envelope open_on_device(Launcher<Space>& launcher, std::span<const std::byte> stream,
                        std::size_t description = 0) {
  if (!stream.empty()) Backend<Space>::check(launcher.space(), stream.data());
  const std::size_t longest =
      max_header_bytes(SIZE_MAX, std::max<std::size_t>(description, 65536), max_summary_bytes);
  const auto fetch = [&](std::size_t size) {
    const auto start = launcher.template list<std::byte>(size);
    launcher.copy(start.data(), stream.data(), size);
    Backend<Space>::fence(launcher.space());
    return start;
  };
  auto head = fetch(std::min(stream.size(), longest));
  if (head.size() < stream.size() && lists_regions(head)) head = fetch(stream.size());
  return open_envelope(stream, head, [&] {
    const auto stored = launcher.template list<std::byte>(checksum_bytes);
    launcher.copy(stored.data(), stream.last(checksum_bytes).data(), checksum_bytes);
    const std::uint64_t sum = checksum_of_sealed(launcher, stream);
    return sum == read_as<std::uint64_t>(stored.data());
  });
}

}  // namespace qcomm::detail
