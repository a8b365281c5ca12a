# shellcheck shell=bash disable=SC2034,SC2154
# Unchanged programs under qcomm-run: Quantum ESPRESSO, GROMACS and one of mpi4py

source "$root/scripts/lib/programs.sh"

options=([--programs]='' [--links]='' [--runs]=3)

usage() {
  cat <<EOF
usage: scripts/bench programs [--json] [OPTION VALUE]...

With no option it takes about four minutes. Lists take commas. It needs Open MPI.

  --programs  espresso  Quantum ESPRESSO on 16 atoms of silicon
              gromacs   GROMACS on a box of water
              mpi4py    a spectral solver in Python
  --links     shm, or a rate such as 200mbit (default: 100mbit,shm)
  --runs      how many times to run each; the median counts (default: 3)

Each program runs on two ranks in each of four ways: by itself, under qcomm-run with no
stack, with --stack 'bounded(relative=1e-9)', and with --stack moves=lossless.
EOF
}

prepare_gromacs() {
  printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' \
    '[ system ]' water '[ molecules ]' >water.top
  { gmx_mpi solvate -cs spc216.gro -box 4 -o water.gro -p water.top &&
    gmx_mpi grompp -f "$root/bench/programs/water.mdp" -c water.gro -p water.top -o water.tpr; } \
    >prepare.log 2>&1 || die "GROMACS could not make the box of water: $(tail prepare.log)"
}

# Each of these takes the arguments of `espresso`, and sets $result.
run_espresso() {
  espresso "$@"
  result="$(energies "$1" | tail -n 1) Ry in $(energies "$1" | wc -l) iterations"
}

run_gromacs() {
  run_program "$@" gmx_mpi mdrun -s water.tpr -deffnm "$1" -ntomp 1 -notunepme -dlb no -reprod -nobackup
  result="$(awk '/Potential/ && !done { getline; last = $4 } /A V E R/ { done = 1 } END { print last }' "$1.log") kJ/mol"
}

run_mpi4py() {
  run_program "$@" /usr/bin/python3 "$root/bench/programs/spectral.py"
  result=$(<"$1.out")
}

# compare PROGRAM LINK
compare() {
  local way plain ratio gain predicted round
  local -A times results stacks=([advice]=mpi [bounded]='bounded(relative=1e-9)' [lossless]=moves=lossless)
  for ((round = 0; round < runs; ++round)); do
    for way in plain advice bounded lossless; do
      if [[ $way == plain ]]; then
        "run_$1" $way "$2"
      else
        "run_$1" $way "$2" "$launcher" --stack "${stacks[$way]}" --report $way.json --
      fi
      times[$way]+="$seconds "
      results[$way]=$result
    done
  done
  printf '\n%s on %s\n' "$1" "$2"
  printf '  %-10s%9s%10s%11s%13s  %s\n' stack seconds speed-up predicted 'fewer bytes' result
  for way in plain advice bounded lossless; do
    seconds=$(jq -s 'sort | .[length / 2 | floor]' <<<"${times[$way]}")
    result=${results[$way]} ratio=1 predicted=1
    if [[ $way == plain ]]; then
      plain=$seconds
    else
      ratio=$(wire_ratio $way.json)
      predicted=$(jq --arg stack "${stacks[$way]#moves=}" '.predicted_gains[$stack] // 1' advice.json)
    fi
gain=$(jq -n "$plain / $seconds")
    LC_ALL=C printf '  %-10s%9.2f%10.2f%11.2f%13.2f  %s\n' $way "$seconds" "$gain" "$predicted" "$ratio" "$result"
    add_figure "$1/$2/$way" "$(jq -n --arg result "$result" \
      "{seconds: $seconds, speedup: $gain, predicted: $predicted, wire_ratio: $ratio, \$result}")"
  done
  [[ $1 != espresso ]] || check_espresso plain bounded lossless
}

run() {
  local programs links program link launcher runs=${options[--runs]}
  [[ $runs =~ ^[1-9][0-9]?$ ]] || die "--runs is '$runs'; it takes 1 to 99."
  read_list programs --programs espresso,gromacs,mpi4py 'espresso|gromacs|mpi4py' \
    "espresso, gromacs or mpi4py"
  read_links links 100mbit,shm
  need_bench jq iproute2 quantum-espresso quantum-espresso-data gromacs python3-mpi4py python3-numpy
  build_targets run qcomm-run
  launcher=$build/bindings/mpi/qcomm-run
  mkdir -p "$build/runs"
  cd "$build/runs" || exit
  for program in "${programs[@]}"; do
    [[ $program != gromacs ]] || prepare_gromacs
    for link in "${links[@]}"; do compare "$program" "$link"; done
  done
}
