#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <qcomm/detail/exec/device_team.hpp>
#include <stdexcept>

namespace qcomm::test::simulator {

/// The threads of a team, with the items of each phase out of order: a phase whose items depend on
/// each other, or write over each other, gives other bits than on the host.
struct ShuffledThreads {
  static constexpr int threads = 96;

  std::uint64_t* shared;

  template <class Word>
  [[nodiscard]] Word* partials() const {
    return reinterpret_cast<Word*>(shared);
  }

  template <class F>
  static void each(int n, const F& f) {
    constexpr int step = 1000003;  // A prime above any count, so every item has its turn.
    for (int k = 0, i = n / 2; k < n; ++k, i = (i + step) % n) f(i);
  }

  template <class F, class Join>
  static auto reduce(int n, const F& f, const Join& join) {
    decltype(f(0)) total = 0;
    each(n, [&](int i) { total = join(total, f(i)); });
    return total;
  }

  template <class F>
  static int once(const F& f) {
    return f();
  }

  template <class Read, class Write>
  static void exchange(const Read& read, const Write& write) {
    detail::Array<decltype(read(0)), threads> found;
    each(threads, [&](int t) { found[t] = read(t); });
    each(threads, [&](int t) { write(t, found[t]); });
  }

  template <class F>
  static void mark(int n, std::uint32_t* marks, const F& f) {
    std::fill_n(marks, detail::divide_up(n, 32), 0);
    each(n, [&](int i) { marks[i / 32] |= std::uint32_t{f(i)} << i % 32; });
  }

  static void increment(std::uint32_t* count, std::uint32_t by) { *count += by; }

  /// Teams run one after another, so a word that is not set yet never will be.
  static std::uint32_t await(const std::uint32_t* word) {
    if (*word == 0) throw std::logic_error{"a team waits for one that has not started"};
    return *word;
  }
};

/// Runs one team of a kernel. Its fast memory starts as rubbish, and is as large as an H100's or as
/// small as an MI250's by the parity of the team's index.
template <class Kernel>
void run_team(const Kernel& kernel, int index) {
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  const std::size_t bytes = detail::fast_bytes_of(kernel, index % 2 == 0 ? 228352 : 61440);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  const auto fast = std::make_unique_for_overwrite<Line[]>(bytes / sizeof(Line) + 1);
  std::memset(fast.get(), 0xa5, bytes);
  std::array<std::uint64_t, ShuffledThreads::threads> shared{};
  kernel(detail::DeviceTeam<ShuffledThreads>{{shared.data()}, {fast[0].bytes.data(), bytes}},
         index);
}

}  // namespace qcomm::test::simulator
