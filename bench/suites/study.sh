# shellcheck shell=bash disable=SC2034,SC2154
# Codecs and collectives on every backend and instruction set, as CSV and an HTML report

source "$root/scripts/lib/python.sh"

options=([--out]=study [--label]='' [--links]='' [--sizes]='16KiB,256KiB,4MiB,16MiB' [--merge]=''
  [--preset]=bench)

usage() {
  cat <<EOF
usage: scripts/bench study [--json] [OPTION VALUE]...

Writes results.csv and report.html, in a few minutes. Lists take commas.

  --out     the folder for them (default: study). A results.csv there is never replaced
  --label   this machine's name in the report (default: its host name)
  --links   shm, or rates like 1gbit or 1gbit+10ms (default: shm,10gbit,1gbit)
  --sizes   default: ${options[--sizes]}
  --preset  cuda or hip, to add a GPU with the Kokkos in Kokkos_ROOT
  --merge   CSV files of earlier studies: compares them, and measures nothing

For example: scripts/bench study --merge laptop/results.csv,cluster/results.csv --out both
EOF
}

measure() {
  local link links commit preset=${options[--preset]}
  read_links links shm,10gbit,1gbit
  [[ $preset =~ ^(bench|cuda|hip)$ ]] || die "--preset is '$preset'; it takes bench, cuda or hip"
  need_preset "$preset"
  need_packages iproute2
  build_targets "$preset" bench_study
  commit=$(git -C "$root" describe --always --dirty 2>/dev/null) || commit=unknown
  local program=("$build/bench/bench_study" --csv "$figures.csv" --commit "$commit"
    --label "${options[--label]:-$HOSTNAME}" --sizes "${options[--sizes]}")
  echo "Codecs"
  "${program[@]}" --part codecs </dev/null || die "the codecs failed."
  for link in "${links[@]}"; do
    echo "Collectives over $link"
    OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} on_link "$link" 2 "${program[@]}" --part collectives --link "$link" ||
      fail "$link"
  done
}

run() {
  local files=("$figures.csv") out=${options[--out]}
  [[ ! -e $out/results.csv ]] || die "$out/results.csv exists; name another folder with --out."
  mkdir -p -- "$out"
  need_python
  if [[ -n ${options[--merge]} ]]; then IFS=, read -ra files <<<"${options[--merge]}"; else measure; fi
  "$python/bin/python" -B "$root/bench/study/report.py" --out="$out" --figures="$figures" -- "${files[@]}"
}
