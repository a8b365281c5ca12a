# shellcheck shell=bash
# What the scripts share: installing packages, building and starting MPI ranks. All of it reports
# on stderr, so that a script's stdout holds its results alone.
#
#   QCOMM_BUILD_ROOT            where the build folders go (default: build/ in the checkout)
#   QCOMM_WERROR=ON             treat compiler warnings as errors
#   QCOMM_QUICK=1               the short form of each lane, as in .ci/run
#   CMAKE_BUILD_PARALLEL_LEVEL  compile jobs (default: one a core, as far as memory allows)
#   CXX, Kokkos_ROOT            your own compiler and Kokkos, in place of the packaged ones

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)

note() { printf '%s\n' "$*" >&2; }

die() {
  note "${0##*/}: $*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

is_quick() { [[ -n ${QCOMM_QUICK:-} ]]; }

# The definitions for a lane's tests: in the short form, they leave out the simulated device.
lane_definitions=-DQCOMM_BASELINE_ONLY
# shellcheck disable=SC2034
! is_quick || lane_definitions+=' -DQCOMM_TEST_HOST_ONLY'

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }

is_offered() { [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) =~ Candidate:\ [0-9] ]]; }

# first_choice TEST 'A|B|...': prints the first of the packages that passes TEST.
first_choice() {
  local choice choices
  IFS='|' read -ra choices <<<"$2"
  for choice in "${choices[@]}"; do
    if "$1" "$choice"; then
      printf '%s\n' "$choice"
      return 0
    fi
  done
  return 1
}

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 "$@" >/dev/null
}

# need_packages PACKAGE...: installs the missing ones. 'A|B' is met by either, and installs the
# first that apt offers. What cannot be installed is listed and the script goes on, since the user
# may have it from elsewhere: the step that needs it is the one to fail.
need_packages() {
  local wanted choice missing=() chosen=()
  for wanted in "$@"; do
    first_choice is_installed "$wanted" >/dev/null || missing+=("$wanted")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! have apt-get || { ((EUID != 0)) && ! have sudo; }; then
    note "Cannot install packages here (that takes apt-get, and root or sudo)."
    note "Going on, in case you have these or their equivalents: ${missing[*]//|/ or }"
    return 0
  fi
  note "Installing: ${missing[*]//|/ or }"
  apt_get update || note "apt-get update failed; trying the package lists as they are."
  for wanted in "${missing[@]}"; do
    if choice=$(first_choice is_offered "$wanted"); then
      chosen+=("$choice")
    else
      note "apt does not offer ${wanted//|/ or }; going on without it."
    fi
  done
  ((${#chosen[@]} == 0)) || apt_get install -y --no-install-recommends "${chosen[@]}" ||
    note "Could not install ${chosen[*]}; going on, in case you have them from elsewhere."
}

# need_toolchain [PACKAGE...]: a compiler, CMake, Ninja, Kokkos and MPI, and in the same
# installation any further packages.
need_toolchain() {
  local packages=()
  [[ -n ${CXX:-} ]] || packages+=(g++)
  have cmake || packages+=(cmake)
  have ninja || packages+=(ninja-build)
  [[ -n ${Kokkos_ROOT:-}${Kokkos_DIR:-} ]] || packages+=('libtrilinos-kokkos-dev|libkokkos-dev')
  { have mpirun && have mpicxx && mpicxx -E -x c++ - <<<'#include <mpi.h>' &>/dev/null; } ||
    packages+=(libopenmpi-dev openmpi-bin)
  need_packages "${packages[@]}" "$@"
}

# need_bench [PACKAGE...]: what every benchmark needs, and any further packages.
need_bench() { need_toolchain libcli11-dev nlohmann-json3-dev "$@"; }

# What the preset `all` needs to leave no program out, and any further packages.
# shellcheck disable=SC2120
need_everything() {
  need_bench 'libcatch2-dev|catch2' git libgloo-dev libzfp-dev libzstd-dev libfftw3-dev zlib1g-dev \
    'libopenblas-serial-dev|libopenblas-pthread-dev|libopenblas-openmp-dev' "$@"
}

# need_training [PACKAGE...]: what a benchmark of the demo's network needs, and any further packages.
need_training() {
  need_bench zlib1g-dev dataset-fashion-mnist \
    'libopenblas-serial-dev|libopenblas-pthread-dev|libopenblas-openmp-dev' "$@"
}

# need_preset PRESET: what it needs to configure. A Kokkos for a GPU is always the user's own.
need_preset() {
  case $1 in
    bench) need_bench ;;
    test) need_toolchain 'libcatch2-dev|catch2' git ;;
    all) need_everything ;;
    cuda | hip)
      [[ -n ${Kokkos_ROOT:-}${Kokkos_DIR:-}${CMAKE_PREFIX_PATH:-} ]] ||
        die "set Kokkos_ROOT to a Kokkos that was built with -DKokkos_ENABLE_${1^^}=ON."
      if [[ $1 == hip ]]; then export CXX=${CXX:-hipcc}; fi
      need_everything
      ;;
  esac
}

cores() { nproc 2>/dev/null || getconf _NPROCESSORS_ONLN; }

# One job a core, but at most one for each 2 GiB of memory: the translation units are heavy.
build_jobs() {
  local jobs memory_jobs
  jobs=$(cores)
  memory_jobs=$(awk '/^MemTotal:/ { print int($2 / 2097152) + 1 }' /proc/meminfo 2>/dev/null) || true
  ((${memory_jobs:-$jobs} >= jobs)) || jobs=$memory_jobs
  printf '%s\n' "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}"
}

# build_folder PRESET: prints its full path.
build_folder() {
  local folder=${QCOMM_BUILD_ROOT:-$root/build}/$1
  [[ $folder == /* ]] || folder=$PWD/$folder
  printf '%s\n' "$folder"
}

# configure_preset PRESET [CMAKE_OPTION...]: configures it, and sets $build to its folder.
configure_preset() {
  local needs="a C++20 compiler, CMake 3.22, Kokkos 3.4 or later, MPI and, for the tests, Catch2."
  needs+=" The examples need CLI11, and the benchmarks nlohmann-json too"
  have cmake || die "CMake is missing. qcomm needs $needs."
  build=$(build_folder "$1")
  local generator=${CMAKE_GENERATOR:-}
  if [[ -z $generator ]] && have ninja; then generator=Ninja; fi
  env ${generator:+"CMAKE_GENERATOR=$generator"} cmake -S "$root" -B "$build" --preset "$1" \
    --log-level=WARNING -DQCOMM_WERROR="${QCOMM_WERROR:-OFF}" "${@:2}" >&2 ||
    die "CMake could not configure $build. qcomm needs $needs."
}

# build_configured [TARGET...]: builds the targets, or all, in $build.
build_configured() {
  cmake --build "$build" --parallel "$(build_jobs)" --target "${@:-all}" >&2 ||
    die "the build in $build failed."
}

# build_targets PRESET [TARGET...]: configures PRESET into $build and builds the targets, or all.
build_targets() {
  configure_preset "$1"
  build_configured "${@:2}"
}

# need_kernels [TARGET...]: sets $kernels to the qcomm::compiled of scripts/test, also in a lane. It
# builds that if need be, and the targets with it.
# shellcheck disable=SC2120
need_kernels() {
  local folder=${QCOMM_BUILD_ROOT:-}
  QCOMM_BUILD_ROOT=${folder%/lanes/*} build_targets test qcomm_compiled "$@"
  # shellcheck disable=SC2034
  kernels=$build/bindings/compiled/libqcomm_compiled.a
}

# run_tests [CTEST_OPTION...]: runs those of $build.
run_tests() {
  ctest --test-dir "$build" --output-on-failure --no-tests=error \
    --parallel "${CTEST_PARALLEL_LEVEL:-$(build_jobs)}" "$@"
}

# run_mpi N ARGS...: mpirun with N ranks on this host. Open MPI's settings go in the environment,
# where each version reads its own and other MPIs ignore them.
run_mpi() {
  local ranks=$1
  shift
  have mpirun || die "mpirun is missing. Install an MPI (Debian and Ubuntu: openmpi-bin)."
  local settings=(OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
  ((ranks <= $(cores))) || settings+=(OMPI_MCA_mpi_yield_when_idle=1)
  env "${settings[@]}" mpirun -n "$ranks" "$@"
}
