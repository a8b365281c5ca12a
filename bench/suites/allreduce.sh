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
                   reducers  each reducer's time on up to 1,024 simulated ranks (not by default)
                   memory   time, scratch and resident memory at 64MiB and 640MiB
                   footprint  each reducer's peak memory over the buffer at 320MiB, that of save(),
                            and the copies and the time of started calls
                   compile  time to compile the quickstart and AnyAllreduce, and with qcomm::compiled
  --links          shm, or a rate such as 200mbit, which may have a one-way delay: 1gbit+10ms
                   (default: shm,10gbit,1gbit; for memory, shm)
  --hosts          numbers of ranks; on a shaped link each has a host of its own (default: 2)
  --sizes          default: $every_size
  --stacks         gloo; mpi (always measured); or a compressor, then any of its words:
                     uncompressed, fp16, bf16
                     block2, block4, block8    -stochastic or -nearest (default: subtractive)
                     adaptive2, adaptive4, adaptive8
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

part_reducers() { measure reducers shm 1 "${options[--sizes]:-8B,64KiB,4MiB}" block8; }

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

part_footprint() {
  local ranks name size sizes
  IFS=, read -ra sizes <<<"${options[--sizes]:-320MiB}"
  for ranks in "${hosts[@]}"; do
    printf '\nFootprint on %s ranks, with block8 unless another is named\n' "$ranks"
    for size in "${sizes[@]}"; do
      for name in scatter_reduce ring tree hierarchical deadline semi_async gossip gossip_list \
        gossip_uncompressed save; do
        measure footprint shm "$ranks" "$size" "$name"
      done
    done
    measure footprint shm "$ranks" 64MiB started_copies
    measure footprint shm "$ranks" 4KiB slots
  done
}

# The files take turns three times, and the shortest time of each counts.
part_compile() {
  local name start took seconds ratio
  local names=(floor quickstart quickstart_compiled any_allreduce any_allreduce_compiled)
  local -A least=()
  for name in "${names[@]}" "${names[@]}" "${names[@]}"; do
    find "$build/bench" -path "*/bench_compile_$name.dir/*.o" -delete
    start=$(date +%s%N)
    CCACHE_DISABLE=1 cmake --build "$build" --target "bench_compile_$name" >&2 ||
      die "the file for $name does not compile."
    took=$((($(date +%s%N) - start) / 1000000))
    ((took >= ${least[$name]:-took + 1})) || least[$name]=$took
  done
  printf '\nTime to compile one file; the floor includes only Kokkos_Core.hpp and mpi.h\n'
  for name in "${names[@]}"; do
    read -r seconds ratio < <(LC_ALL=C awk -v own="${least[$name]}" -v floor="${least[floor]}" \
      'BEGIN { printf "%.2f %.2f\n", own / 1000, own / floor }')
    printf '%-24s%7s s%7s times the floor\n' "$name" "$seconds" "$ratio"
    add_figure "compile/$name" "{\"seconds\": $seconds, \"over_floor\": $ratio}"
  done
}

run() {
  local part parts links hosts default_parts=sweep
  local filters=${options[--links]}${options[--hosts]}${options[--sizes]}${options[--stacks]}
  [[ -n $filters ]] || default_parts+=,ranks,memory,footprint,compile
  read_list parts --parts "$default_parts" 'sweep|ranks|reducers|memory|footprint|compile' \
    "sweep, ranks, reducers, memory, footprint or compile"
  read_links links shm,10gbit,1gbit
  read_list hosts --hosts 2 '[2-9]|[1-9][0-9]+' "whole numbers from 2"

  need_bench libgloo-dev iproute2
  build_targets bench bench_allreduce
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
  announce_generated_data
  for part in "${parts[@]}"; do "part_$part"; done
}
