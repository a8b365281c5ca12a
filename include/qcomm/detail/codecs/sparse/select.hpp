#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/sparse/select_kernels.hpp>
#include <qcomm/detail/codecs/sparse/shortlist.hpp>
#include <span>

// The k largest magnitudes, by a radix selection on their bits: a few passes, and no sort.

namespace qcomm::detail {

/// How many histograms a selection among `count` values uses. A device's teams share a few,
/// atomically.
template <class T, class Space>
std::size_t histogram_copies(const Launcher<Space>& launcher, std::size_t count) {
  return lesser(Backend<Space>::is_device ? 8 : launcher.teams(),
                Stretches<T>{nullptr, count}.parts());
}

/// The memory in which `keep_largest` works, for arrays of up to `count` values.
template <class T>
struct SelectionMemory {
  template <class Space>
  SelectionMemory(Launcher<Space>& launcher, std::size_t count)
      : selection{launcher.template take<Selection<T>>(1)},
        totals{launcher.template take<std::uint64_t>(
            greater(digits, Stretches<T>{nullptr, count}.parts()))} {
    const std::size_t counters =
        greater<std::size_t>(histogram_copies<T>(launcher, count), 1) * digits;
    histograms = launcher.template take<std::uint64_t>(counters);
    Backend<Space>::clear(launcher.space(), histograms, counters * sizeof(std::uint64_t));
  }

  static constexpr std::size_t digits = CountDigits<T>::digits;

  Selection<T>* selection;
  std::uint64_t* totals;
  std::uint64_t* histograms;  ///< All zero between passes.
};

/// Zeroes all but the `keep` largest magnitudes, and adds what it drops to `errors` unless that is
/// null. Ties go to the lower position. What is not finite is always kept.
template <class Space, class T>
void keep_largest(Launcher<Space>& launcher, std::span<T> values, T* errors, std::size_t keep,
                  const SelectionMemory<T>& memory) {
  if (keep >= values.size()) return;
  const Stretches<T> stretches{values.data(), values.size()};
  const std::span<T> listed = shortlist(launcher, values, keep);
  const auto copies = static_cast<int>(histogram_copies<T>(launcher, listed.size()));
  for (int shift = 8 * sizeof(T) - 1; shift > 0;) {
    const int bits = lesser(shift, int{CountDigits<T>::digit_bits});
    shift -= bits;
    const Pass<T> pass{memory.selection, keep, shift, bits};
    launcher.run(CountDigits<T>{{listed.data(), listed.size()}, pass, memory.histograms, copies});
    launcher.run(ChooseDigit<T>{pass, memory.histograms, copies, memory.totals});
  }
  launcher.run(CountTies<T>{stretches, memory.selection, memory.totals});
  launcher.run(SplitTies<T>{memory.selection, memory.totals, static_cast<int>(stretches.parts())});
  launcher.run(DropSmall<T>{stretches, errors, memory.selection});
}

}  // namespace qcomm::detail
