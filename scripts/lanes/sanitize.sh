# shellcheck shell=bash disable=SC2154
# The unit tests under clang's address, undefined-behaviour and thread sanitizers, and a short fuzz run

prepare() {
  need_toolchain 'libcatch2-dev|catch2'
  require_packages clang-19 libclang-rt-19-dev llvm-19
}

# configure_with SANITIZERS OPTIMIZATION: the instruction sets share their source, so one will do.
configure_with() {
  QCOMM_BUILD_ROOT=$QCOMM_BUILD_ROOT/${1%%,*} configure_preset test \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DQCOMM_TEST_TIMEOUT=600 \
    -DCMAKE_CXX_FLAGS="-fsanitize=$1 -fno-sanitize-recover=all -gline-tables-only" \
    -DCMAKE_CXX_FLAGS_RELEASE="$2 $lane_definitions"
}

# Fuzzes the decoders in $build, from the golden streams. An input that fails is left in $build.
fuzz_decoders() {
  local corpus=$build/fuzz_corpus
  build_configured fuzz_decoders
  rm -rf "$corpus"
  mkdir "$corpus"
  "$build/tests/fuzz/fuzz_decoders" "$corpus" "$root/tests/streams/golden" -seed=1 -max_len=8192 \
    -max_total_time="${QCOMM_FUZZ_SECONDS:-20}" -timeout=60 -malloc_limit_mb=64 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$build/"
}

check_everything() {
  local folders=(core kernels compressors adaptors reducers transports streams collectives polling
    planning device)
  # Watching stack frames takes minutes in these. plan_test only plans what pipeline_test runs.
  local long='conformance_|agreement_test|bounded_sums_test|pipeline_test|schedules_test'
  configure_with address,undefined,float-cast-overflow -O1
  build_configured "${folders[@]/#/test_}"
  run_tests -R "^($(IFS='|' && echo "${folders[*]}"))/" -E "$long|plan_test"
  ASAN_OPTIONS=detect_stack_use_after_return=0:malloc_context_size=2 run_tests -R "$long"
}

# Every stack's results, and the code that parses packets.
check_quickly() {
  configure_with address,undefined,float-cast-overflow -O0
  build_configured program_golden_checksums test_packets fuzz_decoders
  run_tests -R '^programs/golden_checksums$'
  timeout 600 "$build/tests/test_packets"
}

check() {
  export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
  if is_quick; then check_quickly; else check_everything; fi
  fuzz_decoders
  configure_with thread -O0
  build_configured test_threads
  timeout 600 "$build/tests/test_threads"
}
