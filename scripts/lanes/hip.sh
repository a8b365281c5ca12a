# shellcheck shell=bash disable=SC2154
# Compiles for gfx90a with hipcc, against RCCL's header

source "$root/scripts/lib/gpu_lane.sh"

prepare() {
  require_unstable_packages hipcc libcatch2-dev "${gpu_lane_packages[@]}"
  need_gpu_headers
  # The library itself is large, and nothing is linked.
  cached rccl-headers unpack_unstable_package librccl-dev
}

enter() { in_unstable "$@"; }

compile() {
  # To clang, calling a host function from device code is always an error.
  # At -O1, LLVM 21's back end fails on ErrorBounded's kernels.
  compile_for_gpu hip -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS_RELEASE="-O2 -Xarch_host -O0 $gpu_definitions" \
    -DRCCL_ROOT="$cache/rccl-headers/usr" -DQCOMM_NCCL_LIBRARY=rccl
}

check() { call_in_unstable compile; }
