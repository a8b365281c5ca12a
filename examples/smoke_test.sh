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

run_alone() { "$program" "$@" 2>&1 | tee "$scratch/output"; }

# holds PATTERN CONDITION: the awk condition is true of the fields of a line that matches.
holds() {
  awk "/$1/ && ($2) { found = 1 } END { exit !found }" "$scratch/output" ||
    die "no line with '$1' has $2"
}

# refuses MESSAGE ARGS...
launch=(run 2)
refuses() {
  if "${launch[@]}" "${@:2}"; then die "the program accepted: ${*:2}"; fi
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

# ramp FILE: 40 rows of 32 floats that rise from 2 to nearly 4, and then a row of the value 1e10.
ramp() {
  local i bytes values=
  for ((i = 0; i < 40 * 32; ++i)); do
    printf -v bytes '\\x%02x' $((i * 37 % 256)) $((i * 25 % 256)) $((i * 25 / 256)) 64
    values+=$bytes
  done
  for ((i = 0; i < 32; ++i)); do values+='\xf9\x02\x15\x50'; done
  printf '%b' "$values" >"$1"
}

test_quickstart() {
  run 2
  expect '^sum 3\.0, sent 1\.[0-2] MB$'
}

test_kokkos_view() {
  run 3
  expect '^largest error: [01]\.[0-9]+% '
}

test_heat() {
  run 3 1e-6 24
  holds '^exact halos' "\$6 > 0.9"
  holds '^compressed halos' "\$6 < 0.3"
  holds '^largest error' "\$6 + 0 > 0 && \$6 + 0 < 1e-5"
  refuses 'a bound above 0' 1e-6x
}

test_thrust_vector() {
  run 2
  expect '^last value 2\.000, stored in [0-9]{4,6} bytes$'
}

test_stragglers() {
  local way
  run 3
  for way in waiting going-on taking-over; do holds "^$way" "\$5 + 0 < 0.05"; done
}

test_parallel_sgd() {
  run 3 64
  holds ' 64 +0.5 +0.0 +final' "\$6 < 0.1"
  holds ' 64 +0.5 +1.0 +periodic' "\$6 < 0.5"
  holds ' 64 +0.5 +0.0 +gossip' "\$6 < 0.2"
  refuses 'from 16 to' 3
}

test_custom() {
  run 3
  (($(grep -c ': passed$' "$scratch/output") == 5)) || die "five policies should pass"
  expect '^  bits a value: 8\.[23]'
  expect '^mean of 5: 3\.0$'
  expect '^mean of 0: 2\.0$'
}

# Three ranks own unequal numbers of rows.
# shellcheck disable=SC2016
test_tomography() {
  run 3 1e-4 100
  holds '^difference' '$2 > 0 && $2 < 1e-3'
  holds '^from the object' '$4 < 0.1 && $8 < 0.1'
  holds '^ReduceScatter' '$2 > 0 && 2 * $2 < $8'
  holds '^AllGather' '$2 > 0 && 2 * $2 < $8'
  refuses '^usage: tomography' 0
}

# shellcheck disable=SC2016
test_compress_file_round_trip() {
  cd "$scratch"
  ramp ramp_41x32.f32
  run_alone ramp_41x32.f32 --relative 1e-3 --fill 1e10 --stream stream --output first
  holds '^ratio' '$2 > 4'
  holds '^largest error' '$3 > 1e-3 && $3 <= 2e-3'
  holds '^PSNR' '$2 > 63 && $2 < 67'
  run_alone --restore stream --output second
  cmp first second
  paste <(od -An -v -w4 -tf4 ramp_41x32.f32) <(od -An -v -w4 -tf4 second) |
    awk '($1 - $2) ^ 2 > 2e-3 ^ 2 { bad = 1 } END { exit bad || NR != 41 * 32 }' ||
    die "the restored file is not within the bound"

  run_alone ramp_41x32.f32 --type f64 --shape 41x4x4 --psnr 50 --effort compact
  expect '^array +656 values of f64'
  holds '^PSNR' '$2 >= 50'

  run_alone ramp_41x32.f32 --shape 1x41x2x16 --relative 1e-3 --fill 1e10 --effort smallest
  expect 'effort=smallest'
  holds '^largest error' '$3 <= 2e-3'
}

# shellcheck disable=SC2016
test_cosmology() {
  local launch=(run_alone)
  run_alone --side 32 --block 16
  holds '^one bound' '$4 + 0 <= 1 && $5 + 0 <= 1'
  holds '^by region' '$3 > 2 && $4 + 0 <= 1 && $5 + 0 <= 1'
  refuses 'side' --side 3
}

test_compress_file_bad_input() {
  local array=ramp_41x32.f32 launch=(run_alone)
  cd "$scratch"
  ramp $array
  refuses 'cannot read absent_4.f32' absent_4.f32 --absolute 1
  refuses 'has 5248 bytes, which does not match 40x32 ' $array --shape 40x32 --absolute 1
  refuses 'give --shape' $array --shape 41x --absolute 1
  refuses 'has 0 bounds' $array
  refuses 'absolute is -1' $array --absolute -1
  refuses "takes a number, not '1x'" $array --absolute 1x
  refuses "unknown option '--fast'" $array --absolute 1 --fast yes

  cp $array sound
  ln $array link
  refuses 'would overwrite' $array --absolute 1 --output ./$array
  refuses 'would overwrite' $array --absolute 1 --stream link
  refuses 'would overwrite' $array --absolute 1 --stream same --output ./same
  cmp $array sound

  run_alone $array --absolute 1e-3 --stream stream
  head -c -1 stream >short
  refuses 'damaged|cut short' --restore short --output restored
  refuses 'not a qcomm stream' --restore $array --output restored
  # Headers with a sound checksum that claim 2^29 floats, and hold none.
  printf '%b' 'QCMP\x01\x01\x80\x80\x80\x80\x02\x18ErrorBounded(absolute=1)\x00' \
    '\xc5\xbe\x93\x22\xb8\xc7\x0b\xdc' >boast
  printf '%b' 'QCMP\x01\x01\x80\x80\x80\x80\x02\x04Mine\x00' '\x62\xe6\x27\x90\xa1\x40\xb3\x88' >other
  refuses '536870912 values cannot take 0 bytes' --restore boast --output restored
  # This one is long enough for its claim, so only decoding shows the damage.
  { head -c -8 boast && head -c 70000 /dev/zero && printf '%b' '\x55\x28\x68\xd4\x44\x04\xd3\x01'; } >padded
  refuses 'ErrorBounded: the bytes are damaged' --restore padded --output restored
  refuses 'made by Mine, and this program restores only' --restore other --output restored
  [[ ! -e restored ]] || die "a bad stream left an output file"
}

test_train_learns() {
  run 2 --generated --epochs 2
  expect 'NOT Fashion-MNIST'
  # Guessing scores 10%.
  local learned
  learned=$(grep -Ec ' (7|8|9|10)[0-9]\.[0-9]+% +[0-9.]+ MB' "$scratch/output") || true
  ((learned == 13)) || die "$learned of the 13 methods reached 70%"
  local plain method
  plain=$(awk '/^Uncompressed/ { print $3 }' "$scratch/output")
  for method in TopK Signs LowRank; do
    holds "^ErrorFeedback, $method" "\$(NF - 5) > 0 && 20 * \$(NF - 5) < $plain"
  done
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
  refuses "--seeds: 1 required value missing" --seeds
  refuses "--data needs a value" --data= --generated
  refuses "--seeds takes a whole number .* not '-1'" --seeds=-1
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

# The log-loss of the last epoch.
dlrm_loss() { awk '$1 == "epoch" { loss = $5 } END { print loss }' "$scratch/output"; }

# shellcheck disable=SC2016
test_dlrm_learns() {
  run 2 --samples 16384 --batch 512
  expect "NOT Criteo's"
  # Without its tables the model reaches a log-loss of 0.63 and an AUC of 0.61.
  holds '^epoch 1' '$5 < 0.58 && $7 > 0.72'
  holds '^C26 ' '$5 > 0 && $6 > 4 && $8 > 0 && $9 > 4'
  holds '^all ' '$4 > 10 && $7 > 8'
  refuses "--forward takes a number from 0 to 1, not 'nan'" --forward nan
}

# One of 27 ranks owns no table. Shares of a batch are unequal, and the last has only two samples.
test_dlrm_ignores_rank_count() {
  local options=(--samples 1152 --batch 503 --forward 0 --backward 0) alone
  run 1 "${options[@]}"
  alone=$(dlrm_loss)
  run 27 "${options[@]}"
  holds '^epoch 1' "$alone > 0 && (\$5 - $alone) ^ 2 < 2e-4 ^ 2"
}

# Only the first id tells the label: it is empty, or one id in either case of letters.
test_dlrm_reads_logs() {
  local launch=(run_alone) log=$scratch/log
  awk 'BEGIN {
    for (i = 0; i < 256; ++i) {
      printf "%d\t-1\t\t%d", i % 2, i % 7
      for (k = 3; k < 13; ++k) printf "\t"
      printf "\t%s", i % 2 ? (i < 224 ? "fedcba98" : "FEDCBA98") : ""
      for (k = 1; k < 25; ++k) printf "\t%08x", k
      printf "\t%s%s", i % 3 ? "0a" : "", i < 255 ? "\r\n" : ""
    }
  }' >"$log"
  run 2 --data "$log" --batch 16
  expect '224 samples to train on, 32 held out'
  expect '^epoch 1: .* AUC 1\.0000'
  expect '^C1 +2 +0 '
  refuses "line 10: field 15 is 'fedcbg98'" --data <(sed '10s/cba/cbg/' "$log")
  refuses "line 200: it has 39 tab-separated fields" --data <(sed '200s/\t//' "$log")
  refuses "line 3: the label" --data <(sed '3s/^0/2/' "$log")

  local clean
  run_alone --data "$log" --batch 16
  clean=$(dlrm_loss)
  {
    printf '\xef\xbb\xbf'
    sed -e '2s/\t-1/\t -1.0 /' -e '5s/^/\n\t\t\r\n/' -e '9s/^/\xef\xbb\xbf/' "$log"
    printf '\r\n \r\n\n'
  } >"$scratch/edited"
  run_alone --data "$scratch/edited" --batch 16
  expect '224 samples to train on, 32 held out'
  [[ $(dlrm_loss) == "$clean" ]] || die "the edited log gives another loss than $clean"
  refuses "line 12: field 15" --data <(sed '12s/cba/cbg/' "$scratch/edited")
  refuses "line 1: .*no header" --data <(sed '1s/^0/label/' "$log")
  refuses "carriage return alone" --data <(tr -d '\n' <"$log")
  refuses "is UTF-16" --data <(iconv -t UTF-16 "$log")
}

test_dlrm_reads_arrays() {
  local launch=(run_alone) ids=$scratch/criteo/criteo-ids_16x26.i32
  mkdir "$scratch/criteo"
  refuses 'has 0 files named like criteo-labels' --data "$scratch"
  head -c $((16 * 4)) /dev/zero >"$scratch/criteo/criteo-labels_16.i32"
  head -c $((16 * 13 * 4)) /dev/zero >"$scratch/criteo/criteo-dense_16x13.f32"
  refuses 'cannot read .*criteo-ids_16x26' --data "$scratch"
  head -c $((16 * 26 * 4 - 4)) /dev/zero >"$ids"
  refuses 'has 1660 bytes, which does not match 16x26' --data "$scratch"
  cat "$ids" <(printf '\xff\xff\xff\xff') >"$scratch/negative"
  printf '\x09\x00\x00\x00' >>"$ids"
  run 2 --data "$scratch/criteo"
  expect 'AUC undefined'
  expect '^C26 +10 +1 '
  mv "$scratch/negative" "$ids"
  refuses 'sample 16: id 26 is -1' --data "$scratch"
}

"test_$1"
