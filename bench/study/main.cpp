// One part of `scripts/bench study`, on every backend and instruction set that this build has.

#include <set>

#include "backends.hpp"
#include "study/codecs.hpp"
#include "study/collectives.hpp"
#include "support/one_part.hpp"

namespace bench {
namespace {

struct Settings {
  std::string csv;
  std::string label;
  std::string commit;
  std::string link;
  std::vector<std::size_t> sizes;
  std::string figures_file;
};

/// Calls `study(space, rows)`.
template <class Study>
void on_each_target(const Settings& settings, const Study& study) {
  using namespace qcomm::detail;
  const Kokkos::ScopeGuard kokkos;
  Rows rows{world_rank() == 0 ? settings.csv : "", settings.label, settings.commit};
  rows.link = settings.link;
  const std::set isas{choose_isa("baseline"), choose_isa("avx2"), choose_isa("avx512")};
  demo::for_each_backend([&]<class Space>(const Space& space) {
    for (const Isa isa : Backend<Space>::is_device ? std::set{*isas.rbegin()} : isas) {
      active_isa() = isa;
      rows.backend = Space::name();
      if (!Backend<Space>::is_device && space.concurrency() > 1)
        rows.backend += text(" on ", space.concurrency(), " threads");
      rows.isa = Backend<Space>::is_device ? Backend<Space>::describe() : std::string{name(isa)};
      std::cout << "  " << rows.backend << ", " << rows.isa << '\n' << std::flush;
      study(space, rows);
    }
  });
}

void run_codecs(const Settings& settings) {
  on_each_target(settings, []<class Space>(const Space& /*space*/, Rows& rows) {
    // Beyond the cache, which on a GPU holds tens of megabytes.
    CodecStudy<Space>{rows, std::size_t{qcomm::detail::Backend<Space>::is_device ? 512 : 64} << 20}
        .run();
  });
}

void run_collectives(const Settings& settings) {
  on_each_target(settings, [&]<class Space>(const Space& /*space*/, Rows& rows) {
    for (const std::size_t bytes : settings.sizes) CollectiveStudy<Space>{rows, bytes}.run();
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  allow_mpi_algorithm_choice();
  return run_one_part<Settings>("study", argc, argv,
                                {{"codecs", run_codecs}, {"collectives", run_collectives}},
                                {"--part", "--csv", "--label", "--commit", "--link", "--sizes"},
                                [](const Arguments& arguments) {
                                  return Settings{arguments.get("--csv", ""),
                                                  arguments.get("--label", ""),
                                                  arguments.get("--commit", ""),
                                                  arguments.get("--link", ""),
                                                  parse_sizes(arguments.list("--sizes", "1MiB")),
                                                  {}};
                                });
}
