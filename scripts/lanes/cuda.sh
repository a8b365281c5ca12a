# shellcheck shell=bash disable=SC2154
# Compiles for sm_90 with nvcc, and checks each kernel's registers and memory accesses

source "$root/scripts/lib/gpu_lane.sh"

# Debian's own nvcc is too old for C++20 or outside its main archive, so the toolkit is the user's.
prepare() {
  have nvcc || PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  have nvcc || skip "nvcc is absent, and only NVIDIA offers it. Put a CUDA toolkit's bin on PATH."
  need_toolchain 'libcatch2-dev|catch2'
  require_packages "${gpu_lane_packages[@]}"
  need_gpu_headers
}

check() {
  local kept=$QCOMM_BUILD_ROOT/kept
  mkdir -p "$kept"
  # -O applies to the host's code alone.
  compile_for_gpu cuda -DCMAKE_CXX_FLAGS_RELEASE='-O0 -DQCOMM_BASELINE_ONLY' \
    -DQCOMM_EVERY_STACK_FLAGS="--keep;--keep-dir=$kept"
  "$root/tests/gpu/check_kernels_test"
  "$root/tests/gpu/check_kernels" "$kept/every_stack.ptx"
}
