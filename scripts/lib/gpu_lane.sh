# shellcheck shell=bash disable=SC2034,SC2154
# What the lanes cuda and hip share. Needs common.sh and downloads.sh.

gpu_lane_packages=(cmake ninja-build libopenmpi-dev openmpi-bin zlib1g-dev libopenblas-serial-dev
  libcli11-dev nlohmann-json3-dev)

gpu_definitions=-DQCOMM_BASELINE_ONLY
if is_quick; then gpu_definitions+=' -DQCOMM_TEST_FLOATS_ONLY'; fi

# The object files that hold qcomm's code on a GPU, as patterns for Ninja's names of them.
gpu_objects=('every_stack\.dir/' 'parallel_sgd\.dir/')
is_quick || gpu_objects+=('quickstart\.dir/quickstart' 'kokkos_view\.dir/' 'train\.dir/methods'
  'qcomm_dlrm\.dir/exchange' 'custom\.dir/' 'stragglers\.dir/' 'python_calls\.dir/')

# The tests and the benchmark that a GPU runs have the same kernels, and double the lane's time.
if [[ -n ${QCOMM_GPU_TESTS:-} ]]; then
  gpu_objects+=('qcomm_compiled\.dir/' 'program_golden_checksums\.dir/' 'qcomm_test_support\.dir/device/'
    'test_mpi\.dir/mpi/device_test' 'bench_codecs\.dir/' 'bench_study\.dir/' 'bench_gpu\.dir/')
fi

need_gpu_headers() { cached kokkos-headers unpack_unstable_package libkokkos-dev; }

# compile_for_gpu PRESET [CMAKE_OPTION...]: links nothing, since this Kokkos has no library.
compile_for_gpu() {
  local all pattern found objects=()
  configure_preset "$@" -DQCOMM_COMPILED=OFF -DKokkos_DIR="$root/scripts/lib/gpu_kokkos" \
    -DKOKKOS_HEADERS="$cache/kokkos-headers/usr/include/kokkos"
  all=$(ninja -C "$build" -t targets all | sed -n 's/^\(.*\.o\): CXX_COMPILER.*/\1/p')
  for pattern in "${gpu_objects[@]}"; do
    found=$(grep -E "CMakeFiles/$pattern" <<<"$all") || die "$build has no object file like $pattern."
    mapfile -t -O "${#objects[@]}" objects <<<"$found"
  done
  build_configured "${objects[@]}"
}
