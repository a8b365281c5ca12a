# shellcheck shell=bash disable=SC2154
# The unit tests under clang's address, undefined-behaviour and thread sanitizers, and a short fuzz run

prepare() {
  need_toolchain 'libcatch2-dev|catch2'
  require_packages clang-19 libclang-rt-19-dev llvm-19
}

# test_under SANITIZERS [CMAKE_OPTION...]
test_under() {
  QCOMM_BUILD_ROOT=$QCOMM_BUILD_ROOT/${1%%,*} configure_preset test -DQCOMM_PRECOMPILE=ON \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DQCOMM_TEST_TIMEOUT=600 \
    -DCMAKE_CXX_FLAGS="-fsanitize=$1 -fno-sanitize-recover=all -gline-tables-only" \
    -DCMAKE_CXX_FLAGS_RELEASE=-O1 "${@:2}"
  build_configured
  run_tests -L unit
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

check() {
  export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
  test_under address,undefined,float-cast-overflow
  fuzz_decoders
  # Linked statically, this sanitizer's operator new clashes with the one that counts allocations.
  local runtime
  runtime=$(clang++-19 -print-file-name=libclang_rt.tsan-"$(uname -m)".so)
  test_under thread -DCMAKE_EXE_LINKER_FLAGS="-shared-libsan -Wl,-rpath,${runtime%/*}"
}
