# shellcheck shell=bash disable=SC2154
# The MPI tests on MPICH

# Debian ranks Open MPI above MPICH, so mpirun and mpicxx stay Open MPI's when both are installed.
prepare() {
  need_toolchain 'libcatch2-dev|catch2'
  require_packages mpich libmpich-dev
}

check() {
  configure_preset test -DCMAKE_CXX_FLAGS_RELEASE='-O0 -DQCOMM_BASELINE_ONLY' \
    -DMPI_CXX_COMPILER="$(command -v mpicxx.mpich)" -DMPIEXEC_EXECUTABLE="$(command -v mpiexec.mpich)"
  local programs=("$root"/tests/programs/mpi_*.cpp)
  programs=("${programs[@]/#*\//program_}")
  build_configured test_mpi "${programs[@]%.cpp}"
  ldd "$build/tests/test_mpi" | grep libmpich >/dev/null || die "test_mpi does not use MPICH."
  run_tests -L '^mpi$'
}
