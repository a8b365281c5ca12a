# shellcheck shell=bash disable=SC2034,SC2154
# SemiAsync and Gossip on eight ranks, some of them slow

options=([--parts]='' [--seeds]=5)

usage() {
  cat <<EOF
usage: scripts/bench stragglers [--data DIR] [--json] [OPTION VALUE]...

With no option it runs every part, in about a quarter of an hour. Lists take commas.

  --parts  three    the time to the target loss, with three stragglers that move
           redrawn  the same with 0 to 3, drawn at each move
           skewed   the final loss where shards have mostly one or two classes
           calm     the cost of a step with no straggler
           gossip   the regression of examples/parallel_sgd
  --seeds  how many (default: 5)
  --data   a folder with Fashion-MNIST (default: the installed one, or else generated images)

For example: scripts/bench stragglers --parts calm,gossip --seeds 1
EOF
}

run() {
  local part parts all=three,redrawn,skewed,calm,gossip
  read_list parts --parts $all "${all//,/|}" "any of ${all//,/, }"
  [[ ${options[--seeds]} =~ ^[1-9][0-9]?$ ]] ||
    die "--seeds is '${options[--seeds]}'; it takes a whole number from 1 to 99."

  need_training
  build_targets bench bench_stragglers
  export OMP_NUM_THREADS=1
  for part in "${parts[@]}"; do
    run_mpi 8 "$build/bench/bench_stragglers" --part "$part" --figures "$figures" \
      --seeds "${options[--seeds]}" ${data:+--data "$data"} </dev/null || fail "$part"
  done
}
