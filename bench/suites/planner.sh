# shellcheck shell=bash disable=SC2034,SC2154
# The planner's predictions and choices, beside measured times

options=([--parts]='' [--links]='' [--sizes]='16KiB,128KiB,1MiB,8MiB,64MiB')

usage() {
  cat <<EOF
usage: scripts/bench planner [--data DIR] [--json] [OPTION VALUE]...

With no option it takes about five minutes. Lists take commas.

  --parts  model   twelve stacks on two hosts, and the choices for four error limits
           ratios  the ratio that is reached for a target, on fields
  --links  shm, or rates like 1gbit or 1gbit+10ms (default: shm,10gbit,1gbit,200mbit)
  --sizes  default: ${options[--sizes]}
  --data   a folder of raw arrays, as for scripts/bench fields (default: generated ones)

For example: scripts/bench planner --parts model --links 1gbit --sizes 1MiB
EOF
}

part_model() {
  local link
  for link in "${links[@]}"; do
    on_link "$link" 2 "${program[@]}" --part model --link "$link" || fail "$link"
  done
  run_mpi 1 "${program[@]}" --part summary || fail summary
}

part_ratios() { run_mpi 2 "${program[@]}" --part ratios || fail ratios; }

run() {
  local part parts links program
  read_list parts --parts model,ratios 'model|ratios' "model or ratios"
  read_links links shm,10gbit,1gbit,200mbit
  find_fields
  need_bench iproute2
  build_targets bench bench_planner
  export OMP_NUM_THREADS=1
  program=("$build/bench/bench_planner" --sizes "${options[--sizes]}" --figures "$figures"
    --raw "$figures.raw" ${data:+--data "$data"})
  for part in "${parts[@]}"; do "part_$part" </dev/null; done
}
