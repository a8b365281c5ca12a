# shellcheck shell=bash disable=SC2034,SC2154
# ErrorBounded and Lossless on simulation fields, beside zfp, SZ3, zstd and MPI_Allreduce

source "$root/scripts/lib/python.sh"

options=([--parts]='' [--efforts]='' [--links]='' [--seconds]=0.25 [--threads]=1 [--chart]='')

usage() {
  cat <<EOF
usage: scripts/bench fields [--data DIR] [--json] [OPTION VALUE]...

With no option it runs every part, in about three minutes. Lists take commas.

  --data     a folder of raw little-endian arrays, or one with such a folder called fields.
             They are named like name_D0xD1xD2.f32 or name_D0.f64, the slowest dimension first.
             9.96921e36 counts as a fill value. Default: generated fields
  --parts    streams    ratio and speed of compress and decompress, beside zfp
             sz3        the same for SZ3, from its Python package, and a chart of error against bits
             plane      the time to restore one plane of a field of 512^3 values
             lossless   ratio and speed of Lossless, beside a byte shuffle and zstd at level 1
             growth     size of the stream of incompressible input
             scale      time and peak memory at 32MiB and 320MiB
             allreduce  64MiB of each field of floats on two hosts, beside MPI_Allreduce
  --efforts  default: fast,compact,smallest
  --threads  for qcomm, with a Kokkos that has threads (default: 1)
  --chart    a file for the chart (default: fields.svg in the build folder)
  --links    shm, or a rate such as 200mbit (default: 10gbit,1gbit)
  --seconds  the time to spend sampling one row; twice that for allreduce (default: 0.25)

For example: scripts/bench fields --data DIR --parts streams --efforts fast
EOF
}

legend() {
  cat <<EOF

Bounds are relative to the range. Times are medians, at 1e-3. Fields with fill values, and the
generated field "smooth", come after the geometric mean and are not in it.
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

make_sz3() { "$python/bin/pip" install --quiet --no-deps --target "$1" 'pysz==1.1.*' >&2 || die "cannot install pysz."; }

part_sz3() {
  local folder=$build/sz3-fields chart=${options[--chart]:-$build/fields.svg}
  need_python
  cached pysz make_sz3
  rm -rf "$folder"
  mkdir "$folder"
  if "${program[@]}" --part curves --folder "$folder" &&
    OMP_NUM_THREADS=1 PYTHONPATH=$cache/pysz "$python/bin/python" -B "$root/bench/fields/sz3.py" "$folder" "$figures" "$chart"; then
    echo "The chart is in $chart."
  else
    fail sz3
  fi
}

part_plane() { "${program[@]}" --part plane || fail plane; }

part_lossless() { "${program[@]}" --part lossless || fail lossless; }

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
  read_list parts --parts streams,sz3,plane,lossless,growth,scale,allreduce \
    'streams|sz3|plane|lossless|growth|scale|allreduce' "streams, sz3, plane, lossless, growth, scale or allreduce"
  read_list efforts --efforts fast,compact,smallest 'fast|compact|smallest' "fast, compact or smallest"
  [[ ${options[--threads]} =~ ^[1-9][0-9]{0,3}$ ]] || die "--threads takes a number, such as 2."
  read_links links 10gbit,1gbit
  find_fields

  need_bench libzfp-dev libzstd-dev iproute2
  build_targets bench bench_fields
  export OMP_NUM_THREADS=${options[--threads]} KOKKOS_NUM_THREADS=${options[--threads]}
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
