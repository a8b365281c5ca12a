# shellcheck shell=bash disable=SC2154
# Real programs under qcomm-run, for the lane and the benchmark that are called programs.

# espresso NAME LINK [COMMAND...]: Quantum ESPRESSO on two ranks, in the current folder, started by
# the command if there is one. It leaves NAME.out and NAME.err. LINK is shm or a rate of bench/hosts.
espresso() { run_program "$1" "$2" "${@:3}" pw.x -in "$root/bench/programs/silicon.in"; }

# run_program NAME LINK COMMAND...: the same for any program. It sets $seconds.
run_program() {
  local start=$EPOCHREALTIME on=(run_mpi 2)
  [[ $2 == shm ]] || on=("$root/bench/hosts" 2 "$2")
  OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "${on[@]}" "${@:3}" </dev/null >"$1.out" 2>"$1.err" || {
    tail -n 20 "$1.out" "$1.err" >&2
    die "this failed: ${*:3}"
  }
  # shellcheck disable=SC2034
  seconds=$(awk "BEGIN { print ${EPOCHREALTIME/,/.} - ${start/,/.} }")
}

# energies NAME: the total energy after each iteration, in Ry.
energies() { awk '/total energy +=/ { print $(NF - 1) }' "$1.out"; }

# wire_ratio REPORT: the bytes of all calls, over what is left of them. A call that was compressed
# shrinks by the ratio of its kind.
wire_ratio() {
  jq '([.kinds[].bytes] | add) / ([.kinds[] | .bytes - (.compressed // {bytes: 0}
      | if .bytes > 0 then .bytes * (1 - .wire_bytes / .raw_bytes) else 0 end)] | add)' "$1"
}

# check_espresso PLAIN BOUNDED LOSSLESS: the three runs' results must agree as the manual says.
check_espresso() {
  grep -q 'convergence has been achieved' "$1.out" || die "Quantum ESPRESSO did not converge."
  [[ $(energies "$1") == "$(energies "$3")" ]] || die "lossless has changed an energy."
  [[ $(energies "$1" | wc -l) == $(energies "$2" | wc -l) ]] ||
    die "under a bound, Quantum ESPRESSO needs another number of iterations."
  paste <(energies "$1") <(energies "$2") | awk 'END { exit !($1 - $2 < 1e-6 && $2 - $1 < 1e-6) }' ||
    die "under a bound, the energy is off by 1e-6 Ry or more."
}
