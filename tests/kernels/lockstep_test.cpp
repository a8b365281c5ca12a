// Four rANS coders on four threads, as a GPU runs them, against the same four on one thread.

#include <algorithm>
#include <array>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/codecs/bounded/head_coder.hpp>
#include <qcomm/detail/exec/host_team.hpp>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace qcomm::test {
namespace {

struct Votes {
  std::barrier<> all_there{4};
  std::array<bool, 4> bits{};
};

struct ThreadVote {
  Votes* votes;
  std::size_t lane;

  std::uint32_t operator()(bool bit) const {
    votes->bits[lane] = bit;
    votes->all_there.arrive_and_wait();
    std::uint32_t all = 0;
    for (std::size_t other = 0; other < 4; ++other)
      all |= std::uint32_t{votes->bits[other]} << other;
    votes->all_there.arrive_and_wait();
    return all;
  }
};

/// What each thread's `body(lockstep)` returns.
template <class Body>
std::array<int, 4> on_four_threads(const Body& body) {
  Votes votes;
  std::array<int, 4> results{};
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (std::size_t lane = 0; lane < 4; ++lane) {
    threads.emplace_back([&, lane] {
      results[lane] =
          body(detail::OnFourThreads<ThreadVote>{static_cast<int>(lane), {&votes, lane}});
    });
  }
  for (std::thread& thread : threads) thread.join();
  return results;
}

TEST_CASE("four threads code a strip as one does") {
  constexpr int groups = 60;
  std::vector<std::uint8_t> widths(groups);
  std::vector<std::uint8_t> heads(std::size_t{groups} * detail::group_size);
  for (std::size_t i = 0; i < heads.size(); ++i) {
    const auto width = static_cast<std::uint8_t>(Random{1}.bits(i / detail::group_size) % 6);
    widths[i / detail::group_size] = width;
    heads[i] = static_cast<std::uint8_t>(Random{2}.bits(i) % (1U << std::min<int>(width, 4)));
  }
  const detail::HostTeam team;
  detail::HeadTables tables{};
  std::vector<std::byte> frequencies(256);
  const unsigned used = detail::tables_in_use(team, widths.data(), groups);
  detail::count_heads(team, widths.data(), heads.data(), groups, tables);
  detail::write_head_tables(team, used, tables, frequencies.data());
  detail::ByteReader stored{frequencies.data(), frequencies.size()};
  REQUIRE(detail::read_head_tables(team, used, tables, stored));

  constexpr std::ptrdiff_t room = detail::max_strip_bytes(groups);
  const detail::Strip strip{widths.data(), heads.data(), groups, 0};
  std::vector<std::byte> by_one(room + 8);
  std::vector<std::byte> by_four(room + 8);
  const int size =
      detail::encode_strip(detail::OnOneThread<4>{}, strip, tables, by_one.data() + room);
  REQUIRE(size > 200);
  CHECK(on_four_threads([&](const auto& lockstep) {
          return detail::encode_strip(lockstep, strip, tables, by_four.data() + room);
        }) == std::array{size, size, size, size});
  CHECK(std::equal(by_one.begin() + room - size, by_one.end(), by_four.begin() + room - size));

  std::vector<std::uint8_t> restored(heads.size(), 99);
  const auto decode = [&](int bytes) {
    return on_four_threads([&](const auto& lockstep) {
      return int{detail::decode_strip(lockstep, {widths.data(), restored.data(), groups, 0}, tables,
                                      by_one.data() + room - size, bytes)};
    });
  };
  CHECK(decode(size) == std::array{1, 1, 1, 1});
  CHECK(restored == heads);
  for (const int cut : {size - 2, 100, 15, 0}) CHECK(decode(cut) == std::array{0, 0, 0, 0});
}

}  // namespace
}  // namespace qcomm::test
