#!/usr/bin/env bash
# smoke_test.sh CASE PROGRAM: runs an example as a user would, and checks what it prints.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../scripts/lib/common.sh"

(($# == 2)) || die "usage: smoke_test.sh CASE PROGRAM"
program=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Other tests may be running, so ranks neither claim the first cores nor spin on them.
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1

run() { run_mpi "$1" "$program" "${@:2}" 2>&1 | tee "$scratch/output"; }

expect() { grep -Eq -- "$1" "$scratch/output" || die "the output lacks '$1'"; }

# refuses MESSAGE ARGS...
refuses() {
  if run 2 "${@:2}"; then die "the program accepted: ${*:2}"; fi
  expect "$1"
}

# idx FILE FILL EXTENT...: writes a gzipped IDX array whose bytes all have the octal value FILL.
idx() {
  local file=$scratch/$1-ubyte.gz fill=$2 count=1 extent
  shift 2
  {
    printf '%b' "\\x00\\x00\\x08\\x0$#"
    for extent in "$@"; do
      printf '%b' "$(printf '\\x00\\x00\\x%02x\\x%02x' $((extent / 256)) $((extent % 256)))"
      count=$((count * extent))
    done
    head -c "$count" /dev/zero | tr '\0' "\\$fill"
  } | gzip >"$file"
}

test_quickstart() {
  run 2
  expect '^sum 3\.0, sent 1\.[0-2] MB$'
}

test_kokkos_view() {
  run 3
  expect '^largest error: [01]\.[0-9]+% '
}

test_train_learns() {
  run 2 --generated --epochs 2
  expect 'NOT Fashion-MNIST'
  # Guessing scores 10%.
  local learned
  learned=$(grep -Ec ' (7|8|9|10)[0-9]\.[0-9]+% +[0-9.]+ MB' "$scratch/output") || true
  ((learned == 9)) || die "$learned of the 9 methods reached 70%"
}

# Three ranks get unequal shares of a batch, and must still take the steps that one rank takes.
test_train_ignores_rank_count() {
  local ranks losses=()
  for ranks in 1 3; do
    run "$ranks" --generated --epochs 2 --only uncompressed
    losses+=("$(awk '$2 == "seed" { print $4, $5 }' "$scratch/output")")
  done
  [[ -n ${losses[0]} && ${losses[0]} == "${losses[1]}" ]] ||
    die "the losses are '${losses[0]}' on one rank and '${losses[1]}' on three"
}

test_train_bad_options() {
  refuses "unknown option '--fast'" --fast
  refuses "--epochs takes a whole number .* not '2x'" --epochs 2x
  refuses "--seeds needs a value" --seeds
  refuses "--only takes one of mpi, .* not 'zip'" --only zip
}

test_train_bad_files() {
  local options=(--data "$scratch" --epochs 1 --only mpi) labels=$scratch/t10k-labels-idx1-ubyte.gz
  idx train-images-idx3 1 256 28 28
  idx train-labels-idx1 1 256
  idx t10k-images-idx3 1 5 28 28
  refuses "cannot open .*t10k-labels" "${options[@]}"
  idx t10k-labels-idx1 1 4
  refuses "has 4 labels for 5 images" "${options[@]}"
  idx t10k-labels-idx1 12 5
  refuses "has the label 10" "${options[@]}"
  idx t10k-labels-idx1 1 5 1
  refuses "not a 1-dimensional IDX array" "${options[@]}"
  idx t10k-labels-idx1 1 5
  run 2 "${options[@]}"
  cp "$labels" "$scratch/sound.gz"
  head -c -6 "$scratch/sound.gz" >"$labels"
  refuses "t10k-labels.* is damaged .*cut short" "${options[@]}"
  printf 'damage' >>"$labels"
  refuses "t10k-labels.* is damaged .*checks fail" "${options[@]}"
  gunzip <"$scratch/sound.gz" | head -c -1 | gzip >"$labels"
  refuses "promises 5 values, it holds 4" "${options[@]}"
}

"test_$1"
