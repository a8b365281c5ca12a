#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/detail/codecs/rows/ids.hpp>
#include <span>
#include <vector>

#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;
using detail::Groups;
using detail::KeyRun;

/// Does on the host what CUB is asked to do, to test the kernels around it.
struct StandardSort {
  static std::size_t scratch_bytes(const Host& /*space*/, const detail::SortRequest& /*request*/) {
    return 1;
  }

  static void run(const Host& /*space*/, const detail::SortRequest& r,
                  std::span<std::byte> /*scratch*/) {
    std::vector<std::size_t> order(static_cast<std::size_t>(r.count));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](std::size_t i) { return std::pair{r.keys[i] << (64 - r.bits), i}; });
    *r.distinct = 0;
    for (std::uint32_t i = 0; i < order.size(); ++i) {
      r.order[i] = r.positions[order[i]];
      if (i != 0 && r.keys[order[i]] == r.keys[order[i - 1]]) continue;
      r.distinct_keys[*r.distinct] = r.keys[order[i]];
      r.starts[(*r.distinct)++] = i;
    }
  }
};

bool groups_are_right(const Groups& groups, std::span<const std::uint64_t> keys) {
  std::map<std::uint64_t, std::vector<std::uint32_t>> expected;
  for (std::uint32_t i = 0; i < keys.size(); ++i) expected[keys[i]].push_back(i);
  if (groups.count != expected.size()) return false;
  std::uint32_t g = 0;
  return std::ranges::all_of(expected, [&](const auto& entry) {
    const std::span found{groups.order + groups.starts[g], groups.order + groups.starts[g + 1]};
    const bool right = groups.keys[g] == entry.first && std::ranges::equal(found, entry.second) &&
                       std::ranges::all_of(found, [&](auto i) { return groups.group_of[i] == g; });
    ++g;
    return right;
  });
}

TEST_CASE("Both forms of grouping list equal keys in order") {
  const auto seed = GENERATE(range(0U, 20U));
  const Random random{seed};
  std::vector<KeyRun> runs;
  std::vector<std::uint64_t> keys;
  std::uint64_t base = 0;
  for (std::uint64_t r = 0; r < 6; ++r) {
    const auto bits = static_cast<int>(random.bits(r) % (r % 2 == 0 ? 10 : 58));
    const auto count = static_cast<std::uint32_t>(random.bits(r + 9) % 4 * (1 + r * r * 9));
    runs.push_back({static_cast<std::uint32_t>(keys.size()), count, base, bits});
    for (std::uint32_t i = 0; i < count; ++i) {
      keys.push_back(base + random.fork(r).bits(random.bits(i) % 200) % (std::uint64_t{1} << bits));
    }
    base += std::uint64_t{1} << bits;
  }
  const Host space;
  detail::Launcher launcher{space};
  std::vector<std::uint64_t> used_up = keys;
  const auto by_teams = detail::group_by_teams(launcher, used_up.data(), runs);
  const auto by_library = detail::group_by_library<StandardSort>(launcher, keys.data(), runs);
  for (std::size_t r = 0; r < runs.size(); ++r) {
    const auto own = std::span{keys}.subspan(runs[r].first, runs[r].count);
    CHECK(groups_are_right(by_teams[r], own));
    CHECK(groups_are_right(by_library[r], own));
  }
}

TEST_CASE("Ids beyond 32 bits survive a request") {
  std::vector<std::uint64_t> keys{5, 6, (1ULL << 32) + 6, (1ULL << 32) + 8, 1ULL << 50};
  std::vector<std::uint32_t> words(10);
  std::vector<std::uint64_t> ids(5);
  const detail::RequestWords request{words.data(), 5, true, false};
  detail::WriteRequest{request, {5, keys.data()}, 5}(detail::HostTeam{}, {});
  detail::ReadRequest{request, ids.data(), {}}(detail::HostTeam{}, {});
  for (std::size_t i = 0; i < 5; ++i) CHECK(ids[i] == keys[i] - 5);
}

TEMPLATE_TEST_CASE("Rows that differ are not merged when their hashes collide", "", float, double) {
  // Pairs that differ in one value, and for doubles that go as they are, only in its upper half.
  const auto values = tabulate<TestType>(1, 64 * 300, [](int /*rank*/, std::size_t i) {
    return i % 64 == 63 ? static_cast<double>(i / 64 % 5) : 1.0;
  })[0];
  const double bound = GENERATE(0.0, 0.01);
  std::vector<std::size_t> sizes;
  std::vector<std::vector<TestType>> restored;
  for (const int bits : {32, 1}) {
    const detail::RowCodec<TestType> codec{
        {.bound = bound, .hash_bits = bits}, Random{0}, {.operation = Operation::copy}};
    std::vector<std::byte> bytes(codec.max_bytes(values.size()));
    bytes.resize(codec.encode(Host{}, {}, values, bytes));
    sizes.push_back(bytes.size());
    codec.decode(Host{}, {}, bytes, restored.emplace_back(values.size()));
  }
  CHECK(sizes[1] > 5 * sizes[0]);  // There were collisions.
  CHECK(same_bits(restored[1], restored[0]));
  CHECK(std::ranges::equal(restored[1], values,
                           [&](double a, double b) { return std::abs(a - b) <= bound; }));
}

}  // namespace
}  // namespace qcomm::test
