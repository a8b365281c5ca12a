# shellcheck shell=bash disable=SC2154
# qcomm-run on Open MPI and MPICH, under C++, Fortran, mpi4py and Quantum ESPRESSO

source "$root/scripts/lib/programs.sh"

prepare() {
  need_preset test
  require_packages libcli11-dev nlohmann-json3-dev jq mpich libmpich-dev gfortran python3-mpi4py \
    python3-numpy quantum-espresso quantum-espresso-data
}

# check_on MPI [PROGRAM...]: installs qcomm-run for that MPI, and sets $launcher.
check_on() {
  local folder=$QCOMM_BUILD_ROOT/$1
  QCOMM_BUILD_ROOT=$folder configure_preset run -DCMAKE_CXX_FLAGS_RELEASE=-O0 \
    -DQCOMM_KERNELS="$kernels" -DMPI_CXX_COMPILER="$(command -v "mpicxx.$1")"
  build_configured qcomm-run qcomm_run_calls
  cmake --install "$build" --prefix "$folder/installed" >/dev/null
  launcher=$folder/installed/bin/qcomm-run
  "mpif90.$1" "$root/tests/run/sum.f90" -o "$folder/sum"
  # Not a link, since MPICH looks for its helpers beside the name that it was called by.
  rm -f "$folder/mpirun"
  printf '#!/bin/sh\nexec mpirun.%s "$@"\n' "$1" >"$folder/mpirun"
  chmod +x "$folder/mpirun"
  PATH=$folder:$PATH "$root/tests/run/check" "$launcher" "$build/bindings/mpi/qcomm_run_calls" \
    "$folder/sum" "${@:2}"
}

# The kernels know no MPI, so they come from the build of scripts/test.
check() {
  local kernels launcher
  need_kernels
  check_on mpich
  ! run_mpi 1 "$launcher" -- "$root/tests/run/sum.py" 2>"$QCOMM_BUILD_ROOT/other" ||
    die "qcomm-run for MPICH has run a program of Open MPI."
  grep -q 'built for another MPI' "$QCOMM_BUILD_ROOT/other" || die "the wrong MPI has no clear error."
  check_on openmpi "$root/tests/run/sum.py"

  cd "$QCOMM_BUILD_ROOT" || exit
  espresso plain shm
  espresso bounded shm "$launcher" --stack 'bounded(relative=1e-9)' --report bounded.json --
  espresso lossless shm "$launcher" --stack moves=lossless --
  check_espresso plain bounded lossless
  [[ $(wire_ratio bounded.json | jq '. >= 2.5') == true ]] || die "under a bound, it sends too many bytes."
}
