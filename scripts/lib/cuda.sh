# shellcheck shell=bash disable=SC2154
# NVIDIA's tools, for what compiles CUDA without a GPU. Needs common.sh.

source "$root/scripts/lib/downloads.sh"
source "$root/scripts/lib/unstable.sh"
source "$root/scripts/lib/gpu_lane.sh"

# Debian's own nvcc is too old for C++20 or outside its main archive, so the toolkit is the user's.
find_nvcc() {
  have nvcc || PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  have nvcc
}

install_cuobjdump() {
  need_packages python3 python3-venv
  python3 -m venv "$1" || die "installing cuobjdump needs Python, with venv."
  "$1/bin/pip" install --quiet --target "$1/tools" 'nvidia-cuda-cuobjdump==13.*' 'nvidia-cuda-nvdisasm==13.*' >&2 ||
    die "cuobjdump or nvdisasm is missing, and NVIDIA's Python packages of them cannot be installed."
}

# Small installations of the toolkit lack it.
need_cuobjdump() {
  ! { have cuobjdump && have nvdisasm; } || return 0
  cached cuobjdump install_cuobjdump
  PATH=$PATH:$cache/cuobjdump/tools/nvidia/cu13/bin
}
