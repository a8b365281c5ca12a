# shellcheck shell=bash disable=SC2154
# The test suite on Kokkos 5 with two OpenMP threads, Catch2 3 and the newest g++

# The last three packages are for scripts/bench, which can be run in this lane.
prepare() {
  require_unstable_packages g++ cmake ninja-build git libkokkos-dev libcatch2-dev libopenmpi-dev \
    openmpi-bin libcli11-dev nlohmann-json3-dev jq
}

enter() { in_unstable "$@"; }

test_on_openmp() {
  # Ranks outnumber cores, so a thread that spins while it waits holds up the one that it waits for.
  export OMP_NUM_THREADS=2 OMP_PROC_BIND=false OMP_WAIT_POLICY=passive
  configure_preset test -DCMAKE_CXX_FLAGS_RELEASE="-O1 $lane_definitions"
  if is_quick; then
    build_configured program_golden_checksums program_mpi_outlives_runtimes test_threads
    run_tests -R '^programs/(golden_checksums|mpi_outlives_runtimes)$'
    timeout 600 "$build/tests/test_threads"
  else
    build_configured
    run_tests
  fi
}

check() { call_in_unstable test_on_openmp; }
