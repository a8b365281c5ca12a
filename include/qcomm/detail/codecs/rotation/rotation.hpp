#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/codecs/rotation/butterflies.hpp>
#include <qcomm/detail/codecs/rotation/rotation_vectors.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>
#include <type_traits>

namespace qcomm::detail {

/// An orthonormal Walsh-Hadamard transform of each block, after random signs; or its inverse. What
/// is left after the whole blocks is cut into falling powers of two, so nothing is padded.
template <class T>
struct RotateBlocks {
  static constexpr const char* label = "qcomm::rotate";

  T* values;
  std::size_t count;
  int block;
  int teams;
  T* scratch;  ///< Two blocks for each team.
  const T* signs;
  bool inverse;
  RoundedProduct<T> product{};

  [[nodiscard]] std::size_t fast_bytes(std::size_t limit) const {
    return room_in_fast_memory() * sizeof(T) <= limit ? room_in_fast_memory() * sizeof(T) : 0;
  }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const auto size = static_cast<std::size_t>(block);
    const std::size_t blocks = divide_up(count, size);
    const auto start = [&](int own) QCOMM_LAMBDA {
      const auto all = static_cast<std::size_t>(teams);
      return lesser(part_begin(blocks, all, static_cast<std::size_t>(own)) * size, count);
    };
    T* const own = scratch + 2 * size * static_cast<std::size_t>(index);
    T* const work = team.fast_memory().take(own, room_in_fast_memory());
    const auto most = static_cast<std::size_t>(work == own ? block : values_in_fast_memory());
    const std::size_t end = start(index + 1);
    std::size_t n = size;
    for (std::size_t first = start(index); first < end;) {
      while (n > end - first) n /= 2;
      const std::size_t length = lesser(end - first, most) & ~(n - 1);
      rotate(team, values + first, static_cast<int>(length), static_cast<int>(n), work);
      first += length;
    }
  }

 private:
  /// A GPU's team takes enough blocks at once to give each thread 16 values.
  [[nodiscard]] QCOMM_INLINE int values_in_fast_memory() const { return greater(block, 4096); }

  [[nodiscard]] QCOMM_INLINE std::size_t room_in_fast_memory() const {
    return static_cast<std::size_t>(DeviceButterflies<T>::place(values_in_fast_memory()));
  }

  /// Rotates each `n` of `length` values; without fast memory the two are equal. Scaling first
  /// keeps the sums in range.
  template <class Team>
  QCOMM_INLINE void rotate(const Team& team, T* x, int length, int n, T* work) const {
    const int bits = bit_width(static_cast<std::uint64_t>(n)) - 1;
    const T scale = Float<T>::power_of_two(-(bits / 2)) *
                    (bits % 2 == 0 ? T{1} : static_cast<T>(0.70710678118654752));
#ifdef QCOMM_VECTORS
    if constexpr (!Team::is_device && std::is_same_v<T, float>) {
      if (bits >= vectors::Rotation<T>::least_bits && vectors::are_active())
        return vectors::Rotation<T>::rotate(x, work, bits, scale, signs, inverse);
    }
#endif
    const auto at = [](int i) QCOMM_LAMBDA {
      return Team::is_device ? DeviceButterflies<T>::place(i) : i;
    };
    const auto sign = [&](int i) QCOMM_LAMBDA { return signs[Team::is_device ? i & (n - 1) : i]; };
    const auto enter = [&](int i, T value) QCOMM_LAMBDA { work[at(i)] = product(value, scale); };
    const auto leave = [&](int i, T value) QCOMM_LAMBDA { x[i] = Float<T>::canonical(value); };
    if (inverse) {
      team.gather(length, [&](int i) QCOMM_LAMBDA { return x[i]; }, enter);
    } else {
      team.gather(length, [&](int i) QCOMM_LAMBDA { return x[i] * sign(i); }, enter);
    }
    const T* result = work;
    if constexpr (Team::is_device) {
      DeviceButterflies<T>::transform(team, work, length, bits);
    } else {
      result = HostButterflies<T>::transform(work, work + block, bits, product(1, 1));
    }
    if (inverse) {
      team.gather(
          length, [&](int i) QCOMM_LAMBDA { return result[at(i)] * sign(i) + T{0}; }, leave);
    } else {
      team.gather(length, [&](int i) QCOMM_LAMBDA { return result[at(i)]; }, leave);
    }
  }
};

template <class T>
struct DrawSigns {
  static constexpr const char* label = "qcomm::signs";
  static constexpr bool is_scalar = true;

  T* signs;
  int count;
  Random random;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int /*index*/) const {
    team.each(count, [&](int i) QCOMM_LAMBDA {
      signs[i] = random.bits(static_cast<std::uint64_t>(i)) % 2 == 0 ? 1 : -1;
    });
  }
};

/// One call's rotation. All its blocks share their signs.
template <class T, class Space>
class Rotation {
 public:
  Rotation(Launcher<Space>& launcher, std::size_t block, Random random)
      : space_{&launcher.space()},
        block_{block},
        teams_{lesser(launcher.teams(), greater<std::size_t>((std::size_t{1} << 22) / block, 1))},
        signs_{launcher.template take<T>(block)},
        scratch_{launcher.template take<T>(2 * block * teams_)} {
    launch_teams(*space_, DrawSigns<T>{signs_, static_cast<int>(block), random}, 1);
  }

  void apply(std::span<T> values, bool inverse) const {
    if (values.empty()) return;
    const auto teams = static_cast<int>(
        lesser(teams_, divide_up(values.size(), greater<std::size_t>(block_, 4096))));
    launch_teams(*space_,
                 RotateBlocks<T>{values.data(), values.size(), static_cast<int>(block_), teams,
                                 scratch_, signs_, inverse},
                 teams);
  }

 private:
  const Space* space_;
  std::size_t block_;
  std::size_t teams_;
  T* signs_;
  T* scratch_;
};

}  // namespace qcomm::detail
