#include <Kokkos_Core.hpp>

#include "support/main/session.hpp"

int main(int argc, char** argv) {
  // Tests make Views of their own. Programs that leave Kokkos to qcomm are in tests/programs.
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return qcomm::test::run_session(argc, argv, qcomm::test::OnFailure::go_on);
}
