# shellcheck shell=bash disable=SC2154
# Installs the Python package and tests it on two ranks; and the transport for libtorch

source "$root/scripts/lib/torch.sh"
source "$root/scripts/lib/python.sh"
source "$root/scripts/lib/tidy.sh"

prepare() {
  need_preset test
  require_packages clang-tidy-22
  need_python
  need_torch torch pytest numpy
}

check_package() {
  install_qcomm "$QCOMM_BUILD_ROOT" --config-settings=cmake.define.QCOMM_KERNELS="$kernels" \
    --config-settings=cmake.define.{CMAKE_CXX_FLAGS_RELEASE=-O0,QCOMM_WERROR="$QCOMM_WERROR"}
  cd "$QCOMM_BUILD_ROOT" || exit
  GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1 timeout 600 \
    "$torch/bin/python" -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 \
    -m pytest -q -x -p no:cacheprovider "$root/tests/torch"
  cd "$root" || exit
  "$python/bin/ruff" check --no-cache --quiet bindings/torch tests/torch bench/torch
  PYTHONPATH='' "$python/bin/mypy" --cache-dir=/dev/null --python-executable "$torch/bin/python" \
    bindings/torch/qcomm bench/torch
}

check_transport() {
  build=$QCOMM_BUILD_ROOT/libtorch
  cmake -S "$root/tests/torch" -B "$build" --log-level=ERROR -Wno-dev -DQCOMM_KERNELS="$kernels" \
    -DTORCH_ROOT="$torch" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >&2
  build_configured
  timeout 300 "$build/process_group"
  tidy_one "$build" "$root/tests/torch/process_group.cpp"
}

check() {
  local kernels transport
  need_kernels
  check_transport &
  transport=$!
  (check_package)
  wait "$transport"
}
