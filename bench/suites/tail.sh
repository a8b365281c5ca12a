# shellcheck shell=bash disable=SC2034,SC2154
# Deadline over UDP beside MPI_Allreduce over TCP, on links that lose packets

options=([--parts]='' [--losses]='' [--seconds]='' [--epochs]=2)

usage() {
  cat <<EOF
usage: scripts/bench tail [--data DIR] [--json] [OPTION VALUE]...

With no option it runs every part, in about ten minutes. Lists take commas.

  --parts    latency     up to 500 calls on 1 MiB, on four hosts at 200 Mbit/s, at each loss
             bursts      the same with no loss, but with bursts of competing traffic
             training    the demo's network at 1% loss
             throughput  two hosts with no shaping
             errors      beside a ring that drops the same packets, and Hadamard under a burst
  --losses   in percent, for TCP and UDP alike (default: 0,0.1,1,5)
  --seconds  the most for one contender's calls (default: 40 at 1% loss, and else 15)
  --epochs   of training (default: 2)
  --data     a folder with Fashion-MNIST (default: the installed one, or else generated images)

For example: scripts/bench tail --parts latency --losses 1
EOF
}

# on_four_hosts LOSS PART NAME DEFAULT_SECONDS
on_four_hosts() {
  "$root/bench/hosts" --loss "$1" 4 200mbit "${program[@]}" --part "$2" --name "$3" \
    --seconds "${options[--seconds]:-$4}" || fail "$2, $3"
}

part_latency() {
  local loss
  for loss in "${losses[@]}"; do
    on_four_hosts "$loss" latency "loss-$loss" "$([[ $loss == 1 ]] && echo 40 || echo 15)"
  done
}

part_bursts() { on_four_hosts 0 latency bursts 15; }
part_training() { on_four_hosts 1 training loss-1 1; }
part_throughput() { "$root/bench/hosts" 2 none "${program[@]}" --part throughput || fail throughput; }
part_errors() { run_mpi 1 "${program[@]}" --part errors || fail errors; }

run() {
  local part parts losses program all=latency,bursts,training,throughput,errors
  read_list parts --parts $all "${all//,/|}" "any of ${all//,/, }"
  read_list losses --losses 0,0.1,1,5 '[1-9]?[0-9](\.[0-9]{1,3})?' "percentages like 0.1"
  [[ ${options[--epochs]} =~ ^[1-9][0-9]?$ ]] ||
    die "--epochs is '${options[--epochs]}'; it takes a whole number from 1 to 99."

  need_training iproute2 nftables
  build_targets bench bench_tail
  export OMP_NUM_THREADS=1
  program=("$build/bench/bench_tail" --figures "$figures" --epochs "${options[--epochs]}"
    ${data:+--data "$data"})
  for part in "${parts[@]}"; do "part_$part" </dev/null; done
}
