#include "support/main/session.hpp"

#if QCOMM_CATCH_MAJOR >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

namespace qcomm::test {

int run_session(int argc, char** argv, OnFailure on_failure) {
  Catch::Session session;
  Catch::ConfigData& config = session.configData();
  // Every MPI rank must take the same path through the tests, and a failure must repeat.
  config.rngSeed = 1;
#if QCOMM_CATCH_MAJOR >= 3
  config.runOrder = Catch::TestRunOrder::Declared;
#else
  // Catch2 3 fails an empty selection by itself.
  config.warnings = Catch::WarnAbout::NoTests;
#endif
  if (on_failure == OnFailure::stop) config.abortAfter = 1;
  return session.run(argc, argv);
}

}  // namespace qcomm::test
