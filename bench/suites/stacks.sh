# shellcheck shell=bash disable=SC2034,SC2154
# Hadamard, a custom rule, error feedback in training, LowRank's products, overlap and Hierarchical

options=([--parts]='' [--links]='' [--size]='' [--seeds]=3)

usage() {
  cat <<EOF
usage: scripts/bench stacks [--json] [OPTION VALUE]...

With no option it runs every part, in about five minutes. Lists take commas.

  --parts  hadamard      error on heavy tails at 8 ranks, and speed beside MPI_Allreduce
           custom        the rule of examples/custom beside the built-in 8-bit codec
           training      scripts/demo with error feedback: accuracy and bytes
           products      LowRank's two products beside OpenBLAS's sgemm
           overlap       a step that computes during its exchange, beside one that blocks
           hierarchical  error and peers at 256 ranks
  --links  for two hosts: shm, or a rate such as 200mbit
           (default: 1gbit,10gbit for hadamard, and 200mbit,1gbit for overlap)
  --size   of the buffer on two hosts (default: 64MiB for hadamard, and 8MiB for overlap)
  --seeds  training runs with each stack (default: 3)

For example: scripts/bench stacks --parts hadamard,overlap --links 1gbit
EOF
}

legend() {
  cat <<EOF
Input: generated floats, and Fashion-MNIST for training${data:+; nothing is read from $data}.

error       squared error over squared norm of the sum
peers       the most ranks that one rank sent to or received from, counted at the transport
time        a median; with several ranks, of the slowest one's times
speed-up    over the fastest MPI_Allreduce, the fastest sgemm, or the blocking step
both        speed of an encode and a decode, as a share of block8's
difference  squared, of sgemm's product from qcomm's, over its squared norm
EOF
}

alone() { run_mpi 1 "${program[@]}" --part "$1" || fail "$1"; }

# on_two_hosts PART LINK DEFAULT_SIZE
on_two_hosts() {
  on_link "$2" 2 "${program[@]}" --part "$1" --link "$2" --size "${options[--size]:-$3}" ||
    fail "$1 on $2"
}

part_hadamard() {
  local link
  alone hadamard-error
  for link in "${links[@]}"; do on_two_hosts hadamard-speed "$link" 64MiB; done
}

part_custom() { alone custom; }

part_hierarchical() { alone hierarchical; }

# OpenBLAS takes a processor that is newer than itself for a Prescott, and would then be no peer.
part_products() {
  local -x OPENBLAS_CORETYPE
  OPENBLAS_CORETYPE=$(run_mpi 1 "${program[@]}" --part core)
  if [[ $OPENBLAS_CORETYPE == Prescott ]]; then
    if grep -qw avx2 /proc/cpuinfo; then OPENBLAS_CORETYPE=Haswell; fi
    if grep -qw avx512vl /proc/cpuinfo; then OPENBLAS_CORETYPE=SkylakeX; fi
  fi
  alone products
}

# The variable sets the level of threading that Open MPI's MPI_Init gives: 3 is MPI_THREAD_MULTIPLE.
part_overlap() {
  local link
  for link in "${overlap_links[@]}"; do
    OMPI_MPI_THREAD_LEVEL=3 on_two_hosts overlap "$link" 8MiB
    OMPI_MPI_THREAD_LEVEL=0 on_two_hosts overlap "$link" 8MiB
  done
}

part_training() {
  local methods=(uncompressed topk signs lowrank) log=${figures%/*}/training method only=()
  local key value
  for method in "${methods[@]}"; do only+=(--only "$method"); done
  echo
  "$root/scripts/demo" --seeds "${options[--seeds]}" "${only[@]}" | tee "$log" || {
    fail training
    return
  }
  # The demo's table has a row for each method, in order, with "ACCURACY% SENT MB" in it.
  : >"$log.figures"
  LC_ALL=C awk -v names="${methods[*]}" -v figures="$log.figures" '
    function figure(key, value) { printf "training_%s_%s %.4f\n", name[row], key, value >>figures }
    BEGIN {
      rows = split(names, name)
      printf "\n%-28s%12s%12s\n", "Beside uncompressed", "points lost", "bytes ratio"
    }
    match($0, /[0-9.]+% +[0-9.]+ MB/) {
      split(substr($0, RSTART, RLENGTH), field, /%? +/)
      ++row
      figure("accuracy_percent", field[1])
      if (row == 1) { accuracy = field[1]; sent = field[2]; next }
      figure("points_lost", accuracy - field[1])
      figure("bytes_ratio", sent / field[2])
      printf "  %-26s%12.2f%11.2fx\n", name[row], accuracy - field[1], sent / field[2]
    }
    END { exit row != rows }' "$log" || fail "reading the demo's table"
  while read -r key value; do add_figure "$key" "$value"; done <"$log.figures"
}

run() {
  local part parts links overlap_links program
  local all=hadamard,custom,training,products,overlap,hierarchical
  read_list parts --parts $all "${all//,/|}" "any of ${all//,/, }"
  read_links links 1gbit,10gbit
  read_links overlap_links 200mbit,1gbit
  [[ ${options[--seeds]} =~ ^[1-9][0-9]{0,3}$ ]] ||
    die "--seeds is '${options[--seeds]}'; it takes a whole number from 1 to 9999."

  need_bench iproute2 'libopenblas-serial-dev|libopenblas-pthread-dev|libopenblas-openmp-dev'
  build_targets bench bench_stacks
  export OMP_NUM_THREADS=1
  program=("$build/bench/bench_stacks" --figures "$figures")
  run_mpi 1 "${program[@]}" --part core </dev/null >/dev/null || die "see scripts/bench stacks --help."
  legend
  for part in "${parts[@]}"; do "part_$part" </dev/null; done
}
