#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <qcomm/detail/protocols/ports.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>

namespace qcomm::detail {

/// Merges one small record from each rank, in rank order and grouped alike on all of them, so that
/// all get the same bits. Up to 16 ranks it takes one round in which everyone hears from everyone,
/// so a timeout names the silent rank itself; each further factor of 16 takes another round.
template <class Record>
class Fold {
 public:
  template <class Merger>
  Record run(Link& link, const Record& own, const Merger& merge) {
    own_ = own;
    fold(link, 0, link.size(), merge);
    return own_;
  }

 private:
  static constexpr int radix = 16;

  template <class Merger>
  void fold(Link& link, int begin, int size, const Merger& merge) {  // NOLINT(misc-no-recursion)
    if (size == 1) return;
    const int parts = size <= radix ? size : std::min(radix, divide_up(size, radix));
    const auto start = [&](int part) { return begin + part_begin(size, parts, part); };
    int mine = 0;
    while (start(mine + 1) <= link.rank()) ++mine;
    const int my_size = start(mine + 1) - start(mine);
    const int my_index = link.rank() - start(mine);
    fold(link, start(mine), my_size, merge);

    // Parts differ in size by one at most, so a rank serves two members of another at most.
    std::array<Send, std::size_t{2} * radix> sends;
    std::array<Receive, radix> receives;
    std::size_t sent = 0;
    std::size_t received = 0;
    for (int part = 0; part < parts; ++part) {
      if (part == mine) continue;
      const int part_size = start(part + 1) - start(part);
      receives[received++] = {start(part) + my_index % part_size,
                              std::as_writable_bytes(std::span{&of(part), 1})};
      for (int member = my_index; member < part_size; member += my_size) {
        sends[sent++] = {start(part) + member, std::as_bytes(std::span{&own_, 1})};
      }
    }
    link.exchange({sends.data(), sent}, {receives.data(), received});
    of(mine) = own_;
    own_ = of(0);
    for (int part = 1; part < parts; ++part) merge(own_, of(part));
  }

  Record& of(int part) { return parts_[static_cast<std::size_t>(part)]; }

  Record own_{};
  std::array<Record, radix> parts_{};
};

}  // namespace qcomm::detail
