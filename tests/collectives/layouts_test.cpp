// A View's result at (i, j) does not depend on its layout. programs/random_calls.cpp checks that
// for every collective, on Views whose strides are chosen at run time.

#include <cmath>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace qcomm::test {
namespace {

using Floats = std::vector<float>;
using Compressor = qcomm::AnyCompressor;
using Left = Kokkos::LayoutLeft;
using Right = Kokkos::LayoutRight;

/// Its values lie in a vector, since ranks that are threads must not allocate Views.
template <class Layout>
struct Matrix {
  Matrix(std::size_t rows, std::size_t columns)
      : memory(rows * columns), view{memory.data(), rows, columns} {
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t j = 0; j < columns; ++j)
        view(i, j) = static_cast<float>(std::sin(i + 1) * std::cos(j));
    }
  }

  [[nodiscard]] Floats by_rows() const {
    Floats values;
    for (std::size_t i = 0; i < view.size(); ++i)
      values.push_back(view(i / view.extent(1), i % view.extent(1)));
    return values;
  }

  Floats memory;
  Kokkos::View<float**, Layout, Kokkos::HostSpace, Kokkos::MemoryUnmanaged> view;
};

template <class Layout>
Floats mean_of(const std::string& stack, const Shape& shape) {
  return by_rank(2, [&](const ThreadTransport& transport) {
    const Matrix<Layout> matrix{20, 30};
    Allreduce{Compressor{stack}, Ring{}, transport}.mean(matrix.view, {.shape = shape});
    return matrix.by_rows();
  })[0];
}

TEST_CASE("An allreduce of a LayoutLeft View has the bits of a LayoutRight one") {
  const std::string stack =
      GENERATE("lowrank(1)", "block(8)", "bounded(0.01)", "hadamard+topk(0.3)");
  CAPTURE(stack);
  const Floats expected = mean_of<Right>(stack, {20, 30});
  CHECK(same_bits(mean_of<Left>(stack, {20, 30}), expected));
  CHECK(same_bits(mean_of<Left>(stack, {30, 20}), expected));  // The extents in memory's order.
  CHECK(same_bits(mean_of<Left>(stack, {}), mean_of<Right>(stack, {})));
}

TEST_CASE("Ranks may differ in their layouts") {
  const auto results = by_rank(2, [](const ThreadTransport& transport) {
    Allreduce allreduce{Compressor{"block(8)"}, Ring{}, transport};
    const Matrix<Left> left{20, 30};
    const Matrix<Right> right{20, 30};
    transport.rank() == 0 ? allreduce.mean(left.view) : allreduce.mean(right.view);
    return transport.rank() == 0 ? left.by_rows() : right.by_rows();
  });
  CHECK(results == Buffers<float>(2, mean_of<Right>("block(8)", {})));
}

TEST_CASE("LowRank finds a LayoutLeft matrix of rank one") {
  const Floats exact = Matrix<Left>{20, 30}.by_rows();
  const Floats result = mean_of<Left>("lowrank(1)", {20, 30});
  for (std::size_t i = 0; i < exact.size(); ++i) REQUIRE_THAT(result[i], WithinAbs(exact[i], 1e-5));
}

template <class In, class Out>
Buffers<float> moved() {
  return by_rank(2, [](const ThreadTransport& transport) {
    const Compressor bounded{"bounded(0.01)"};
    const Matrix<In> input{2, 3};
    const Matrix<Out> gathered{4, 3};
    const Matrix<Out> scattered{1, 3};
    const Matrix<Out> exchanged{2, 3};
    AllGather{bounded, Ring{}, transport}.gather(input.view, gathered.view);
    ReduceScatter{bounded, Ring{}, transport}.sum(input.view, scattered.view);
    AllToAll{bounded, transport}.exchange(input.view, exchanged.view);
    Floats all = gathered.by_rows();
    for (const float value : scattered.by_rows()) all.push_back(value);
    for (const float value : exchanged.by_rows()) all.push_back(value);
    return all;
  });
}

TEST_CASE("Collectives with parts cut a LayoutLeft View by rows") {
  const Buffers<float> expected = moved<Right, Right>();
  CHECK(moved<Left, Left>() == expected);
  CHECK(moved<Left, Right>() == expected);
  CHECK(moved<Right, Left>() == expected);
}

TEST_CASE("A stream of either layout restores the same values into either") {
  const Compressor compressor{GENERATE("bounded(0.01)", "block(4)", "hadamard+block(8)")};
  const Matrix<Right> expected{20, 30};
  decompress(compressor, compress(compressor, expected.view), expected.view);
  for (const auto& stream : {compress(compressor, Matrix<Left>{20, 30}.view),
                             compress(compressor, Matrix<Right>{20, 30}.view)}) {
    const Matrix<Left> left{20, 30};
    const Matrix<Right> right{20, 30};
    decompress(compressor, stream, left.view);
    decompress(compressor, stream, right.view);
    CHECK(same_bits(left.by_rows(), expected.memory));
    CHECK(same_bits(right.by_rows(), expected.memory));
  }
}

TEST_CASE("Stored streams of a LayoutLeft View restore it, or its memory in a flat buffer") {
  const ErrorBounded bounded{.absolute = 0.01};
  const auto folder = std::filesystem::path{__FILE__}.parent_path() / "golden";
  Matrix<Left> original{10, 14};
  for (std::size_t i = 0; i < 140; ++i)
    original.view(i / 14, i % 14) = static_cast<float>(i * 37 % 101) / 8 - 6;
  if (std::getenv("QCOMM_ADD_GOLDEN") != nullptr && !exists(folder / "left_v2.qcmp"))
    write_file(folder / "left_v2.qcmp", compress(bounded, original.view));
  const int version = GENERATE(1, 2);
  auto stream = read_file(folder / (version == 1 ? "left.qcmp" : "left_v2.qcmp"));
  CHECK(inspect(stream).version == version);
  CHECK(inspect(stream).shape == Shape{14, 10});
  const Matrix<Left> left{10, 14};
  Floats flat(140);
  decompress(bounded, stream, left.view);
  decompress(bounded, stream, flat);
  CHECK(flat == left.memory);
  for (std::size_t i = 0; i < 140; ++i) REQUIRE_THAT(flat[i], WithinAbs(original.memory[i], 0.01));
  if (version == 1) {
    CHECK_THROWS_WITH(decompress(bounded, stream, Matrix<Right>{10, 14}.view),
                      contains("another layout"));
    return;
  }
  // The count of the View's dimensions, and their extents and strides.
  for (std::size_t at = 8; at < 13; ++at) {
    auto forged = stream;
    forged[at] ^= std::byte{4};
    detail::write_checksum(forged);
    CHECK_THROWS_AS(decompress(bounded, forged, flat), DamagedStream);
  }
}

}  // namespace
}  // namespace qcomm::test
