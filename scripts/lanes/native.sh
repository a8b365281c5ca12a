# shellcheck shell=bash disable=SC2154
# The golden checksums from g++ and clang with -march=native, free to fuse multiplies and adds

prepare() {
  need_toolchain 'libcatch2-dev|catch2'
  require_packages g++ clang-19
}

# With -march=native the baseline is already the best instruction set.
check() {
  local compiler compilers=(g++)
  is_quick || compilers+=(clang++-19)
  for compiler in "${compilers[@]}"; do
    QCOMM_BUILD_ROOT=$QCOMM_BUILD_ROOT/$compiler configure_preset test \
      -DQCOMM_TEST_OPTIMIZATION=-O2 -DCMAKE_CXX_COMPILER="$compiler" \
      -DCMAKE_CXX_FLAGS="-march=native -ffp-contract=fast $lane_definitions"
    build_configured program_golden_checksums
    run_tests -R '^programs/golden_checksums$'
  done
}
