# shellcheck shell=bash disable=SC2034,SC2154
# The embedding exchange of a recommendation model, beside MPI_Alltoallv, fp16 and int8

options=([--parts]='' [--links]='' [--seeds]=5)

usage() {
  cat <<EOF
usage: scripts/bench dlrm [--data DIR] [--json] [OPTION VALUE]...

With no option it runs every part, in about three minutes. Lists take commas.
The model is examples/dlrm: 26 tables of width 64, and one pass at a global batch of 2048.

  --data   a folder of Criteo's arrays, one with such a folder called criteo, or a
           tab-separated log; up to 131072 samples are used. Default: generated clicks
  --parts  training  ratios and held-out log-loss on four ranks, on generated clicks too
           error     frequency-aware bounds beside a uniform one, at equal bytes
           speed     both directions on two hosts, beside MPI_Alltoallv of float32
           scale     time at ten times the batch, over shared memory
  --links  for speed: shm, or a rate such as 200mbit (default: 10gbit,1gbit)
  --seeds  training runs with each exchange (default: 5)

For example: scripts/bench dlrm --data DIR --parts training,error --seeds 1
EOF
}

legend() {
  cat <<EOF

forward, backward  float32 rows that would leave a rank, over the bytes that do, in the second half
                   of training. qcomm's bytes include ids and headers; the others' are rows alone
uniform bound      in training and speed, every row has the bound of a cold one
embeddings zeroed  trained and scored with zeros for all rows, to show what the ids are worth
error              squared error over squared norm, of a held-out batch's look-ups in trained tables
by table           bounds are shares of each table's scale, as in training; absolute ones are not
both               the slowest rank's time, as a median over steps. It includes the exchange of ids,
                   the look-ups, the codec and the adding of gradients
MPI                two calls of MPI_Alltoallv and nothing else
wire limit         the time that the busiest rank's bytes take at the link's rate. A link saves up
                   to 256 KiB of credit while the codec works, which hides some of that time
EOF
}

part_training() { run_mpi 4 "${program[@]}" --part training || fail training; }

part_error() { run_mpi 4 "${program[@]}" --part error || fail error; }

part_speed() {
  local link
  for link in "${links[@]}"; do
    on_link "$link" 2 "${program[@]}" --part speed --link "$link" || fail "speed on $link"
  done
}

part_scale() { run_mpi 2 "${program[@]}" --part scale || fail scale; }

run() {
  local part parts links program
  read_list parts --parts training,error,speed,scale 'training|error|speed|scale' \
    "training, error, speed or scale"
  read_links links 10gbit,1gbit
  [[ ${options[--seeds]} =~ ^[1-9][0-9]{0,3}$ ]] ||
    die "--seeds is '${options[--seeds]}'; it takes a whole number from 1 to 9999."
  if [[ -n $data ]]; then
    [[ -e $data ]] || die "--data is '$data', which does not exist."
    data=$(realpath -- "$data")
  fi

  need_bench iproute2 'libopenblas-serial-dev|libopenblas-pthread-dev|libopenblas-openmp-dev'
  build_targets bench bench_dlrm
  export OMP_NUM_THREADS=1
  program=("$build/bench/bench_dlrm" --seeds "${options[--seeds]}" --figures "$figures"
    ${data:+--data "$data"})
  run_mpi 1 "${program[@]}" --part input </dev/null || die "see scripts/bench dlrm --help."
  legend
  for part in "${parts[@]}"; do "part_$part" </dev/null; done
}
