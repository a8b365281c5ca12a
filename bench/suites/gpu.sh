# shellcheck shell=bash disable=SC2034,SC2154
# ErrorBounded, the sparse codecs, the passes before a codec and whole calls, on a GPU

options=([--preset]=cuda [--parts]='codecs,passes,calls' [--only]='' [--size]=1GiB [--seconds]=0.1)

usage() {
  cat <<EOF
usage: Kokkos_ROOT=PREFIX scripts/bench gpu [--json] [OPTION VALUE]...

Runs on Kokkos's default execution space. scripts/bench codecs has the other codecs.

  --preset   cuda (default) or hip, for the Kokkos in PREFIX; or bench, for the same on the CPU
  --parts    codecs   from device memory to device memory, beside a copy of the input
             passes   ranges, norms, rotation, selection, and a merge of seven messages
             calls    sums on four ranks that are threads and share the device
             with commas (default: all three)
  --only     leaves out the rows whose names do not contain this text, but not the baseline of calls
  --size     of the input, in multiples of 2MiB (default: 1GiB); a rank of a call has an eighth
  --seconds  the time to spend sampling one figure (default: 0.1); a call is timed seven times
EOF
}

run() {
  local preset=${options[--preset]}
  [[ $preset =~ ^(bench|cuda|hip)$ ]] || die "--preset is '$preset'; it takes cuda, hip or bench"
  need_preset "$preset"
  build_targets "$preset" bench_gpu
  echo "Input: generated fields and noise${data:+; this benchmark reads nothing from $data}."
  echo "GB/s are of the input, from the median time, with the launch and the wait for its end."
  "$build/bench/bench_gpu" --parts "${options[--parts]}" --size "${options[--size]}" \
    --seconds "${options[--seconds]}" --figures "$figures" \
    ${options[--only]:+--only "${options[--only]}"}
}
