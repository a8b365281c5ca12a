#include <qcomm/qcomm.hpp>
#include <string>

#include "gpu/inputs.hpp"
#include "support/report.hpp"

namespace bench {

void measure_passes(const GpuSettings& settings) {
  namespace detail = qcomm::detail;
  Report report{"Passes over " + size_name(settings.bytes),
                "gpu/passes",
                {{"bytes_per_second", "speed", Unit::bytes_per_second},
                 {"over_copy", "time/copy", Unit::factor}},
                settings.figures};
  const Space space;
  const Values<float> input = generate<float>(Pattern::noise, settings.bytes / sizeof(float));
  const Values<float> work{"bench::work", input.size()};
  const Values<unsigned char> summary{"bench::summary", qcomm::max_summary_bytes};
  const std::span<const float> values = span_of(work);
  detail::Launcher<Space> launcher{space};

  const auto restore = [&] { Kokkos::deep_copy(space, work, input); };
  const double copy = median_seconds(settings.seconds, restore);
  const auto add = [&](const std::string& name, const auto& pass) {
    if (!settings.wants(name)) return;
    const auto prepare = [&] {
      launcher.reset();
      restore();
    };
    const double seconds = median_seconds(settings.seconds, prepare, pass);
    report.add(name, {static_cast<double>(settings.bytes) / seconds, seconds / copy});
  };
  const auto summarize = [&](const auto& compressor) {
    return [&, compressor] {
      static_cast<void>(compressor.summarize(space, values, bytes_of(summary)));
    };
  };
  add("range", summarize(qcomm::ErrorBounded{.relative = 1e-3}));
  add("max-norm", summarize(qcomm::GlobalQsgd{}));
  add("l2-norm", summarize(qcomm::GlobalQsgd{.norm = qcomm::Norm::l2}));
  add("rotation", [&] {
    detail::Rotation<float, Space>{launcher, 1024, qcomm::Random{0}}.apply(span_of(work), false);
  });
  add("selection", [&] {
    detail::keep_largest(launcher, span_of(work), static_cast<float*>(nullptr), work.size() / 100,
                         detail::SelectionMemory<float>{launcher, work.size()});
  });

  // What an owner does among eight ranks: it adds seven messages, encodes and decodes the sum.
  const auto codec = qcomm::BlockQuantizer{.bits = 8}.codec<float>({.ranks = 8});
  const std::size_t stride = codec.max_bytes(input.size());
  const Values<unsigned char> messages{"bench::messages", 8 * stride};
  const auto message = [&](int rank) {
    return bytes_of(messages).subspan(static_cast<std::size_t>(rank) * stride, stride);
  };
  const Values<qcomm::Source> sources{"bench::sources", 7};
  for (int rank = 1; rank < 8; ++rank) {
    codec.encode(space, {.sender = rank}, span_of(input), message(rank));
    Kokkos::deep_copy(Kokkos::subview(sources, rank - 1), qcomm::Source{.rank = rank});
  }
  add("block8-merge-of-7", [&] {
    codec.merge(space, qcomm::Merge<float>{.values = span_of(work),
                                           .sources = span_of(sources),
                                           .messages = message(1).data(),
                                           .stride = stride,
                                           .out = message(0),
                                           .contributors = 8,
                                           .seal = true});
  });
}

}  // namespace bench
