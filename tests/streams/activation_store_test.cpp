#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <vector>

#include "device/space.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

using Floats = std::vector<float>;
using Store = ActivationStore<qcomm::AnyCompressor>;

Store store_of(const char* stack) { return Store{qcomm::AnyCompressor{stack}}; }

/// The output of a ReLU, with a stretch that has only zeros and one that has none.
Floats rectified(std::size_t count, std::uint64_t seed = 1) {
  Floats values = gaussian<float>(1, count, 1, seed)[0];
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t stretch = i >> 16;
    values[i] = stretch == 1 ? 0 : stretch == 2 ? std::abs(values[i]) : std::max(values[i], 0.0F);
  }
  return values;
}

TEST_CASE("A store keeps zeros, and what is above zero, with any compressor") {
  const char* const stack =
      GENERATE("block(4)", "adaptive(4.25)", "hadamard+qsgd(8)", "bounded(0.3)");
  CAPTURE(stack);
  const Floats values = rectified(200001);
  Store store = store_of(stack);
  StoredTensor stored = store.put(values);
  CHECK(store.stored_bytes() < values.size());
  Floats found(values.size(), -1);
  store.take(stored, found);
  CHECK(std::ranges::equal(values, found, [](float x, float y) {
    return (x == 0) == (y == 0) && y >= 0 && std::abs(x - y) < 0.7F;
  }));
  CHECK((stored.empty() && store.stored_bytes() == 0));
}

TEST_CASE("Tensors come back in any order, and their memory is used again") {
  Store store = store_of("none");
  std::vector<std::pair<Floats, StoredTensor>> kept(8);
  for (std::uint64_t step = 0; step < 200; ++step) {
    auto& [values, stored] = kept[Random{1}.bits(step) % kept.size()];
    Floats found(values.size());
    if (!stored.empty()) store.read(stored, found);
    REQUIRE(found == values);
    values = rectified(Random{2}.bits(step) % 3000, step);
    stored = store.put(values);
  }
  CHECK(store.held_bytes() < std::size_t{200000});  // All 200 together have over 600,000.
  kept.clear();
  CHECK(store.stored_bytes() == 0);
}

TEST_CASE("A store takes doubles and 16-bit floats, with signs and NaN") {
  Store store = store_of("none");
  const std::vector<double> doubles{1e-320, 0, -3, HUGE_VAL};
  std::vector<double> found(4);
  store.read(store.put(doubles), found);
  CHECK(found == doubles);
  const std::vector<Float16> halves{{0x0001}, {0}, {0x7e01}, {0x7bff}};
  std::vector<Float16> narrow(4);
  store.read(store.put(halves), narrow);
  CHECK(same_bits(narrow, halves));
}

TEST_CASE("A wrong output is refused, and the tensor is kept") {
  Store store = store_of("none");
  Store other = store_of("none");
  const Kokkos::View<float**, Kokkos::LayoutLeft, Kokkos::HostSpace> left{"left", 2, 3};
  const Kokkos::View<float**, Kokkos::LayoutRight, Kokkos::HostSpace> right{"right", 2, 3};
  left(1, 0) = 5;
  StoredTensor stored = store.put(left);
  Floats flat(6);
  CHECK_THROWS_WITH(store.take(stored, Floats(5)), contains("room for 5"));
  CHECK_THROWS_WITH(store.take(stored, std::vector<double>(6)), contains("double"));
  CHECK_THROWS_WITH(store.take(stored, right), contains("another layout"));
  CHECK_THROWS_WITH(other.take(stored, flat), contains("another store"));
  store.take(stored, flat);
  CHECK(flat[1] == 5);
  CHECK_THROWS_WITH(store.take(stored, flat), contains("has been taken"));
  CHECK_THROWS_AS(store_of("ef+signs"), InvalidArgument);
}

#ifndef QCOMM_TEST_HOST_ONLY
TEST_CASE("A tensor in device memory stays there, and comes back as on the host") {
  Floats values = rectified(5001);
  Floats expected(values.size());
  ActivationStore host{BlockQuantizer{.bits = 4}};
  host.read(host.put(values), expected);
  const DeviceSpace space = new_instance();
  ActivationStore store{BlockQuantizer{.bits = 4}, space};
  const Mirror<float> mirror{space, values};
  store.read(store.put(mirror.view()), mirror.view());
  mirror.fetch();
  CHECK(values == expected);
}
#endif

}  // namespace
}  // namespace qcomm::test
