# shellcheck shell=bash disable=SC2034,SC2154
# ErrorBounded on simulation fields, beside zfp and MPI_Allreduce

options=([--parts]='' [--efforts]='' [--links]='' [--seconds]=0.25)

usage() {
  cat <<EOF
usage: scripts/bench fields [--data DIR] [--json] [OPTION VALUE]...

With no option it runs every part, in about a minute and a half. Lists take commas.

  --data     a folder of raw little-endian arrays, or one with such a folder called fields.
             They are named like name_D0xD1xD2.f32 or name_D0.f64, the slowest dimension first.
             9.96921e36 counts as a fill value. Default: generated fields
  --parts    streams    ratio and speed of compress and decompress, beside zfp
             growth     size of the stream of incompressible input
             scale      time and peak memory at 32MiB and 320MiB
             allreduce  64MiB of each field of floats on two hosts, beside MPI_Allreduce
  --efforts  default: fast,compact
  --links    shm, or a rate such as 200mbit (default: 10gbit,1gbit)
  --seconds  the time to spend sampling one row; twice that for allreduce (default: 0.25)

For example: scripts/bench fields --data DIR --parts streams --efforts fast
EOF
}

legend() {
  cat <<EOF

Bounds are relative to the range. Times are medians on one thread, at 1e-3.
Fields with fill values come after the geometric mean, and are not in it.
at 1e-3      the array's bytes over the stream's
/zfp         speed over that of zfp in fixed-accuracy mode. zfp is given the range and its buffer;
             qcomm finds the range and allocates the stream in each call. zfp's errors are not
             checked, and it loses the values around a fill value
error/bound  the largest error; the benchmark fails if qcomm's is over the bound
peak         resident memory beyond the input and the output, so with the stream
MPI          the fastest form of MPI_Allreduce, by its median over all the fields
wire ratio   the fewest bytes that a sum of plain floats can send, over the bytes sent
EOF
}

part_streams() { "${program[@]}" --part streams || fail streams; }

part_growth() { "${program[@]}" --part growth || fail growth; }

part_scale() {
  local effort
  for effort in "${efforts[@]}"; do
    "${program[@]}" --part scale --efforts "$effort" || fail "scale with $effort"
  done
}

part_allreduce() {
  local link
  for link in "${links[@]}"; do
    on_link "$link" 2 "${program[@]}" --part allreduce --link "$link" ||
      fail "allreduce on $link"
  done
}

run() {
  local part parts efforts links program
  read_list parts --parts streams,growth,scale,allreduce 'streams|growth|scale|allreduce' \
    "streams, growth, scale or allreduce"
  read_list efforts --efforts fast,compact 'fast|compact' "fast or compact"
  read_list links --links 10gbit,1gbit 'shm|[1-9][0-9]*[kmg]bit' "shm or a rate like 1gbit"
  find_fields

  need_toolchain libzfp-dev iproute2
  build_targets bench bench_fields
  export OMP_NUM_THREADS=1
  program=("$build/bench/bench_fields" --efforts "$(IFS=, && echo "${efforts[*]}")"
    --seconds "${options[--seconds]}" --figures "$figures" ${data:+--data "$data"})
  if [[ -n $data ]]; then
    echo "Input: the fields in $data."
  else
    echo "Input: generated waves and noise, NOT real fields; --data DIR reads real ones."
  fi
  "${program[@]}" --part list || die "see scripts/bench fields --help."
  legend
  for part in "${parts[@]}"; do "part_$part"; done
}
