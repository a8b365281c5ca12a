# shellcheck shell=bash disable=SC2154
# The MPI tests on MPICH

# Debian ranks Open MPI above MPICH, so mpirun and mpicxx stay Open MPI's when both are installed.
prepare() {
  need_preset test
  require_packages mpich libmpich-dev
}

# What the tests share knows no MPI, so it comes from the build of scripts/test.
check() {
  local kernels shared files='*'
  need_kernels qcomm_test_support
  shared=$build/tests
  ! is_quick || files='[pt]*' # Polling, and the transport.
  configure_preset test -DQCOMM_MPI_TESTS="$files" \
    -DCMAKE_CXX_FLAGS_RELEASE='-O0' -DQCOMM_PRECOMPILE=OFF -DQCOMM_KERNELS="$kernels" \
    -DQCOMM_TEST_LIBRARIES="$shared" -DMPI_CXX_COMPILER="$(command -v mpicxx.mpich)" \
    -DMPIEXEC_EXECUTABLE="$(command -v mpiexec.mpich)"
  local programs=("$root"/tests/programs/mpi_*.cpp)
  programs=("${programs[@]/#*\//program_}")
  build_configured test_mpi "${programs[@]%.cpp}"
  ldd "$build/tests/test_mpi" | grep libmpich >/dev/null || die "test_mpi does not use MPICH."
  run_tests -L '^mpi$'
}
