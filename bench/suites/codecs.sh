# shellcheck shell=bash disable=SC2034,SC2154
# Each codec's encode, decode and merge beside memcpy

every_codec=uncompressed,fp16,bf16,block8,block8-stochastic,block8-nearest
every_codec+=,block4,block4-stochastic,block4-nearest,block2,block2-stochastic,block2-nearest
every_codec+=,adaptive8,adaptive4,adaptive2
every_codec+=,qsgd16-linear,qsgd8-linear,qsgd4-linear
every_codec+=,qsgd16-exponential,qsgd8-exponential,qsgd4-exponential

options=([--codecs]=$every_codec [--sizes]='' [--isa]=best [--seconds]=0.25 [--threads]=''
  [--preset]=bench)

usage() {
  cat <<EOF
usage: scripts/bench codecs [--json] [OPTION VALUE]...

Runs on Kokkos's default execution space. Lists take commas.

  --codecs   uncompressed, fp16, bf16
             block2, block4, block8    -stochastic or -nearest (default: subtractive)
             adaptive2, adaptive4, adaptive8    with a quarter of a bit more, as block has
             qsgd4, qsgd8, qsgd16      -linear (default) or -exponential; -l2
             default: every compressor, width, rounding and dithering
  --sizes    default: 64MiB, which is in memory, and 128KiB, which is in cache; on a GPU, 1GiB
  --isa      best (default), all, or any of baseline, avx2 and avx512
  --seconds  the time to spend sampling one row (default: 0.25)
  --threads  a table for each of these numbers of threads, with a Kokkos that has threads
  --preset   cuda or hip, to run on a GPU with the Kokkos in Kokkos_ROOT

For example: scripts/bench codecs --codecs block8,block4-nearest --sizes 64MiB --isa all
On OpenMP:   scripts/lane kokkos5 scripts/bench codecs --threads 1,2 --sizes 512KiB
On a GPU:    Kokkos_ROOT=PREFIX scripts/bench codecs --preset cuda
EOF
}

legend() {
  cat <<EOF
GB/s    of floats, from the median time
copy    Kokkos::deep_copy of the floats, which on one CPU thread is memcpy
merge   adds one message to the floats, encodes the sum and decodes it in place
/copy   time over the copy's time: under 1 is faster than the copy
%copy   on a GPU: bytes read and written a second, as a share of the device-to-device copy's
error   squared error over squared norm of the decoded sum of two ranks
GlobalQsgd's pass to find its norm is not included.
EOF
}

measure() {
  "$build/bench/bench_codecs" --codecs "${options[--codecs]}" --sizes "${options[--sizes]:-$sizes}" \
    --isa "$(IFS=, && echo "${isas[*]/all/baseline,avx2,avx512}")" \
    --seconds "${options[--seconds]}" --figures "$figures" "$@"
}

run() {
  local isas thread_counts threads preset=${options[--preset]} sizes=64MiB,128KiB
  read_list isas --isa best 'best|all|baseline|avx2|avx512' "best, all, baseline, avx2 or avx512"
  read_list thread_counts --threads '' '[1-9][0-9]{0,3}' "numbers of threads, such as 1,2"
  [[ $preset =~ ^(bench|cuda|hip)$ ]] || die "--preset is '$preset'; it takes bench, cuda or hip"
  # A GPU's cache holds tens of megabytes.
  [[ $preset == bench ]] || sizes=1GiB
  need_preset "$preset"
  build_targets "$preset" bench_codecs
  announce_generated_data
  legend
  ((${#thread_counts[@]} > 0)) || measure
  for threads in "${thread_counts[@]}"; do
    OMP_PROC_BIND=${OMP_PROC_BIND:-spread} OMP_PLACES=${OMP_PLACES:-threads} \
      OMP_NUM_THREADS=$threads KOKKOS_NUM_THREADS=$threads measure --threads "$threads"
  done
}
