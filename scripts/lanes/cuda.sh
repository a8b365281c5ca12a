# shellcheck shell=bash disable=SC2154
# Compiles for sm_90 with nvcc, and checks each kernel's registers, memory accesses and counts

source "$root/scripts/lib/cuda.sh"

gpu_objects+=('thrust_vector\.dir/')
is_quick || gpu_objects+=('program_cuda_buffers\.dir/')

prepare() {
  find_nvcc || skip "nvcc is absent, and only NVIDIA offers it. Put a CUDA toolkit's bin on PATH."
  need_toolchain 'libcatch2-dev|catch2'
  require_packages "${gpu_lane_packages[@]}"
  need_gpu_headers
}

check() {
  local kept=$QCOMM_BUILD_ROOT/kept
  mkdir -p "$kept"
  # -O applies to the host's code alone.
  compile_for_gpu cuda -DCMAKE_CXX_FLAGS_RELEASE="-O0 $gpu_definitions" \
    -DQCOMM_EVERY_STACK_FLAGS="--keep;--keep-dir=$kept"
  "$root/tests/gpu/check_kernels_test"
  "$root/tests/gpu/check_kernels" "$kept/every_stack.ptx"
  "$root/scripts/bench" device
}
