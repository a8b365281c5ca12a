# shellcheck shell=bash disable=SC2034,SC2154
# Allreduce beside MPI and Gloo, over shared memory and shaped links

options=([--parts]='' [--links]='' [--hosts]='' [--sizes]='' [--stacks]=''
  [--seconds]=0.25 [--message-bytes]=auto)

every_size=4KiB,64KiB,1MiB,16MiB,64MiB,256MiB
every_stack=gloo,uncompressed,fp16,block8,block4,qsgd8-linear,qsgd8-exponential
every_stack+=,block8-ring,block8-tree

usage() {
  cat <<EOF
usage: scripts/bench allreduce [--json] [OPTION VALUE]...

With no option it runs every part, and four hosts at 1gbit and 64MiB too: about five minutes.
With --links, --hosts, --sizes or --stacks it runs only the sweep, unless --parts says otherwise.
Lists take commas.

  --parts          sweep    time, error and traffic of each stack, beside MPI_Allreduce
                   ranks    error over 64 threads that act as ranks
                   memory   time, scratch and resident memory at 64MiB and 640MiB
                   compile  time to build examples/quickstart.cpp
  --links          shm, or a rate such as 200mbit (default: shm,10gbit,1gbit; for memory, shm)
  --hosts          numbers of ranks; on a shaped link each has a host of its own (default: 2)
  --sizes          default: $every_size
  --stacks         gloo; mpi (always measured); or a compressor, then any of its words:
                     uncompressed, fp16, bf16
                     block2, block4, block8    -stochastic or -nearest (default: subtractive)
                     qsgd4, qsgd8, qsgd16      -linear (default) or -exponential; -l2
                     with any of them          -ring or -tree (default: ScatterReduce);
                                               -always or -never (MpiTransport's native_sum)
                   default: $every_stack
  --seconds        the time to spend sampling one row (default: 0.25)
  --message-bytes  MpiTransport's message_bytes, such as 32KiB (default: auto)

For example: scripts/bench allreduce --links 10gbit --sizes 64MiB --stacks block8,qsgd8-always
EOF
}

legend() {
  cat <<EOF
time        the slowest rank's, as a median; calls under 4MiB are timed back to back
speed-up    over the fastest of the mpi rows
error       squared error over squared norm, against a sum in double
wire ratio  the fewest bytes that a sum of plain floats can send, over the bytes sent
wire limit  the time that the row's bytes take at the link's rate, without TCP's headers
gloo        always uses TCP, and a second thread a rank: short calls suffer if cores are few
EOF
}

# measure PART LINK RANKS SIZES STACKS
measure() {
  local status=0
  local command=("$build/bench/bench_allreduce" --part "$1" --link "$2" --sizes "$4" --stacks "$5"
    --seconds "${options[--seconds]}" --message-bytes "${options[--message-bytes]}"
    --figures "$figures")
  if [[ $2 == shm ]]; then
    run_mpi "$3" "${command[@]}" --gloo-interface lo
  else
    "$root/bench/hosts" "$3" "$2" "${command[@]}" --gloo-interface wire0
  fi </dev/null || status=$?
  # The program ends with 64 when it rejects its command line, as it would in every other case.
  ((status != 64)) || die "see scripts/bench allreduce --help."
  ((status == 0)) || fail "$1 on $2 with $3 ranks"
}

part_sweep() {
  local link ranks stacks=${options[--stacks]:-$every_stack}
  legend
  for link in "${links[@]}"; do
    for ranks in "${hosts[@]}"; do
      measure sweep "$link" "$ranks" "${options[--sizes]:-$every_size}" "$stacks"
    done
  done
  [[ -n $filters ]] || measure sweep 1gbit 4 64MiB "$stacks"
}

part_ranks() {
  measure ranks shm 1 "${options[--sizes]:-1MiB}" "${options[--stacks]:-$every_stack}"
}

part_memory() {
  local link ranks stack size memory_links stacks sizes
  IFS=, read -ra memory_links <<<"${options[--links]:-shm}"
  IFS=, read -ra stacks <<<"${options[--stacks]:-block8,block4}"
  IFS=, read -ra sizes <<<"${options[--sizes]:-64MiB,640MiB}"
  for link in "${memory_links[@]}"; do
    for ranks in "${hosts[@]}"; do
      for stack in "${stacks[@]}"; do
        [[ $stack != mpi && $stack != gloo ]] || continue
        for size in "${sizes[@]}"; do measure memory "$link" "$ranks" "$size" "$stack"; done
      done
    done
  done
}

part_compile() {
  local start seconds
  find "$build/bench" -path '*/bench_quickstart.dir/*.o' -delete
  start=$(date +%s%N)
  CCACHE_DISABLE=1 cmake --build "$build" --target bench_quickstart >&2 ||
    die "examples/quickstart.cpp does not build."
  seconds=$(LC_ALL=C awk -v ns=$(($(date +%s%N) - start)) 'BEGIN { printf "%.2f", ns / 1e9 }')
  printf '\nexamples/quickstart.cpp compiles and links in %s s\n' "$seconds"
  printf '"compile/quickstart": {"seconds": %s}\n' "$seconds" >>"$figures"
}

run() {
  local part parts links hosts default_parts=sweep
  local filters=${options[--links]}${options[--hosts]}${options[--sizes]}${options[--stacks]}
  [[ -n $filters ]] || default_parts+=,ranks,memory,compile
  read_list parts --parts "$default_parts" 'sweep|ranks|memory|compile' \
    "sweep, ranks, memory or compile"
  read_list links --links shm,10gbit,1gbit 'shm|[1-9][0-9]*[kmg]bit' "shm or a rate like 1gbit"
  read_list hosts --hosts 2 '[2-9]|[1-9][0-9]+' "whole numbers from 2"

  need_toolchain libgloo-dev iproute2
  build_targets bench bench_allreduce
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
  announce_generated_data
  for part in "${parts[@]}"; do "part_$part"; done
}
