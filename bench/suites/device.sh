# shellcheck shell=bash disable=SC2034,SC2154
# A GPU's launches, waits and instructions, counted without one

source "$root/scripts/lib/cuda.sh"

options=([--parts]='')

usage() {
  cat <<EOF
usage: scripts/bench device [--json] [--parts LIST]

It takes about three minutes, and fails if a count is above its budget in bench/device/budgets.json.

  --parts  calls         kernel launches and waits of the host, in a sum of 256MiB on eight simulated
                         devices. It needs 8 GiB of memory
           instructions  a warp's instructions for each tile, on sm_90. It needs nvcc
           with commas (default: both)
EOF
}

part_calls() {
  echo "The most that one of eight ranks needs for a sum of 256MiB"
  "$program" --part calls --figures "$figures"
}

part_instructions() {
  local gpu_objects=('bench_device_kernels\.dir/') counts
  find_nvcc || die "nvcc is missing. Put a CUDA toolkit's bin on PATH."
  need_packages python3
  need_cuobjdump
  need_gpu_headers
  # A folder of its own, since the preset cuda is also for the user's Kokkos.
  QCOMM_BUILD_ROOT=${build%/*}/counted CMAKE_GENERATOR=Ninja compile_for_gpu cuda
  "$program" --part launches >"$figures.launches"
  cuobjdump -sass "$build/bench/CMakeFiles/bench_device_kernels.dir/device/kernels.cpp.o" >"$figures.sass"
  counts=$(python3 -B "$root/bench/device/count.py" "$figures.launches" "$figures.sass") ||
    die "the instructions could not be counted."
  echo "$counts" >>"$figures"
  echo "Instructions for each tile of 128 floats at 8 bits, from nvcc $(nvcc --version | sed -n 's/.*, V//p')"
  jq -r 'to_entries[] | "  \(.key) \(.value)"' <<<"$counts"
}

run() {
  local part parts program excess
  read_list parts --parts calls,instructions 'calls|instructions' "calls or instructions"
  need_bench jq 'libcatch2-dev|catch2' zlib1g-dev libopenblas-serial-dev
  build_targets bench bench_device
  program=$build/bench/bench_device
  for part in "${parts[@]}"; do ("part_$part"); done
  while read -r excess; do fail "$excess"; done < <(
    jq -rs --slurpfile budgets "$root/bench/device/budgets.json" 'add | to_entries[]
      | select(.value > ($budgets[0][.key] // infinite))
      | "\(.key) is \(.value), and its budget is \($budgets[0][.key])"' "$figures"
  )
}
