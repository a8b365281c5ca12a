# shellcheck shell=bash disable=SC2154
# The golden checksums, cross-compiled for arm64 and run under qemu-user

# Fetches from the host's apt sources, with package lists of its own, so that the host's package
# manager never learns of a second architecture.
unpack_arm64_kokkos() {
  local apt=(apt-get -qq -o Acquire::Retries=3 -o APT::Sandbox::User=root -o APT::Architecture=arm64
    -o APT::Architectures=arm64 -o Dir::State::lists="$1/lists" -o Dir::State::status=/dev/null
    -o Dir::Cache="$1/lists" -o Acquire::Languages=none)
  mkdir -p "$1/lists/partial"
  "${apt[@]}" update || note "Some of apt's sources have no arm64; trying the others."
  (cd "$1" && "${apt[@]}" download "$kokkos_package" "$(kokkos_library_package "${apt[@]:2}")") ||
    skip "cannot download $kokkos_package for arm64."
  rm -r "$1/lists"
  unpack_packages "$1"
}

kokkos_package=libtrilinos-kokkos-dev

# kokkos_library_package APT_OPTION...: its name holds a version.
kokkos_library_package() {
  apt-cache "$@" depends "$kokkos_package" | grep -Eo -m 1 'libtrilinos-kokkos-[0-9][^ :]*'
}

prepare() {
  require_packages g++-aarch64-linux-gnu qemu-user
  cached kokkos-arm64 unpack_arm64_kokkos
}

# Every kernel's function must use NEON's vector registers, or arm64 would be right but slow.
check_vectorized() {
  aarch64-linux-gnu-objdump --disassemble --demangle --no-show-raw-insn "$1" | awk '
    /^[0-9a-f]+ </ { kernel = /run_baseline</ ? $0 : ""; if (kernel) vector[kernel] += 0 }
    kernel && /v[0-9]+\.(16b|8h|4s|2d)|\tq[0-9]+, / { ++vector[kernel] }
    END {
      for (kernel in vector) {
        ++kernels
        if (vector[kernel] == 0) { print "not vectorized: " kernel; ++failed }
      }
      print kernels - failed " of " kernels + 0 " kernels use vector instructions"
      exit !kernels || failed
    }'
}

check() {
  local kokkos=$cache/kokkos-arm64/usr program=$QCOMM_BUILD_ROOT/golden_checksums
  local libraries=$kokkos/lib/aarch64-linux-gnu flags=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion)
  [[ $QCOMM_WERROR != ON ]] || flags+=(-Werror)
  ! is_quick || flags+=(-DQCOMM_TEST_HOST_ONLY)
  # The native lane checks the optimized code around the kernels.
  printf '%s\n' -O2 bindings/compiled/codecs -O2 bindings/compiled/bounded \
    -O2 bindings/compiled/engine -O2 tests/support/kernels/simulated \
    -O2 tests/support/kernels/simulated_bounded -O0 tests/programs/golden_checksums |
    while read -r level && read -r name; do
      printf '%s\0' "$level" "$root/$name.cpp" -o "$QCOMM_BUILD_ROOT/${name##*/}.o"
    done | xargs -0 -n 4 -P "$(build_jobs)" aarch64-linux-gnu-g++ -c -std=c++20 -pthread \
    "${flags[@]}" -DQCOMM_COMPILED -I"$root/include" -I"$root/bindings/compiled/include" \
    -I"$root/tests" -isystem "$kokkos/include/trilinos"
  aarch64-linux-gnu-g++ -pthread "$QCOMM_BUILD_ROOT"/*.o -o "$program" -L"$libraries" \
    -ltrilinos_kokkoscore
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" "$program"
  check_vectorized "$program"
}
