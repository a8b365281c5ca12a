# shellcheck shell=bash disable=SC2034,SC2154
# PyTorch for the lane and the benchmark that are called torch. Needs common.sh and downloads.sh.

# make_torch PACKAGE... FOLDER
make_torch() {
  have micromamba || skip "PyTorch comes from conda-forge, and micromamba is not on PATH."
  micromamba create --quiet --yes --prefix "${*: -1}/env" --override-channels --channel conda-forge \
    python=3.11 pip pytorch-cpu "${@:1:$#-1}" >&2 || skip "cannot download PyTorch."
}

# need_torch NAME [PACKAGE...]: sets $torch to an environment with PyTorch and those packages. That
# is QCOMM_TORCH if it is set, and else one in the cache.
need_torch() {
  torch=${QCOMM_TORCH:-$cache/$1/env}
  [[ -n ${QCOMM_TORCH:-} ]] || cached "$1" make_torch "${@:2}"
}

# install_qcomm FOLDER [PIP_OPTION...]: builds the package as a wheel, and unpacks it in the folder.
install_qcomm() {
  rm -rf "$1/wheel" "$1/site"
  CMAKE_BUILD_PARALLEL_LEVEL=$(build_jobs) "$torch/bin/pip" wheel --quiet --no-deps --wheel-dir "$1/wheel" \
    --config-settings=build-dir="$1/build" "${@:2}" "$root" >&2 || die "pip cannot build the package."
  "$torch/bin/pip" install --quiet --root-user-action=ignore --no-deps --target "$1/site" "$1"/wheel/*.whl >&2
  export PYTHONPATH=$1/site
}
