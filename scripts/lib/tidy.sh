# shellcheck shell=bash disable=SC2154
# Runs clang-tidy. Needs common.sh.

# tidy_one BUILD FILE: prints a file's findings in one piece, since several files are checked at once.
tidy_one() {
  local output
  # Most of the time would go to templates of Kokkos and Catch2 that nothing instantiates. Parsing
  # the others late invents shadowed names; the builds check for real ones.
  output=$(clang-tidy-22 -p "$1" --config-file="$root/.clang-tidy" --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-c2y-extensions \
    --extra-arg=-fdelayed-template-parsing --extra-arg=-Wno-delayed-template-parsing-in-cxx20 \
    --extra-arg=-DQCOMM_BASELINE_ONLY --extra-arg=-Wno-shadow "$2" 2>&1) && return
  printf '%s\n' "$output"
  return 1
}
