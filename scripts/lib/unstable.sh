# shellcheck shell=bash disable=SC2154
# A root of Debian unstable in the cache, for the newest compilers, Kokkos, Catch2 and HIP. They need
# a newer C library than the host's. Needs common.sh and downloads.sh.

unstable=$cache/unstable

bootstrap_unstable() {
  local folder=$1 options=(--variant=minbase sid)
  require_packages debootstrap
  note "Making a root of Debian unstable in $folder"
  as_root debootstrap --download-only "${options[@]}" "$folder" >/dev/null ||
    skip "cannot download Debian unstable."
  as_root unshare --mount debootstrap "${options[@]}" "$folder" >/dev/null ||
    die "debootstrap failed; see $folder/debootstrap/debootstrap.log."
  # How the host reaches its mirror. Its other settings may call programs that the root lacks.
  apt-config dump | { grep -Ei '^Acquire::(https?::|Check-)' || true; } |
    as_root tee "$folder/etc/apt/apt.conf.d/host" >/dev/null
}

need_unstable() {
  [[ -e $unstable/.complete ]] || can_install ||
    skip "cannot download Debian unstable: that takes apt-get, and root or sudo."
  cached unstable bootstrap_unstable
}

# unstable_as UID:GID COMMAND...: the checkout, the build folders and the cache have the same paths
# inside as outside. Of the environment only qcomm's, CMake's and OpenMP's settings go in: the
# host's choice of compiler or Kokkos would mean nothing there.
unstable_as() {
  local name settings=("PATH=/usr/sbin:/usr/bin" "LANG=C.UTF-8" "HOME=/tmp")
  for name in "${!QCOMM_@}" "${!OMP_@}" "${!CMAKE_@}" "${!CTEST_@}" http_proxy no_proxy; do
    [[ -z ${!name:-} ]] || settings+=("$name=${!name}")
  done
  as_root unshare --mount "$root/scripts/lib/enter_root" "$unstable" "$1" \
    "$root" "$QCOMM_BUILD_ROOT" "$cache" -- env -i -C "$root" "${settings[@]}" "${@:2}"
}

# in_unstable COMMAND...: runs it in the checkout, as the calling user.
in_unstable() { unstable_as "$(id -u):$(id -g)" "$@"; }

unstable_apt_get() {
  unstable_as 0:0 env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 \
    -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-unsafe-io -o APT::Sandbox::User=root \
    "$@" >/dev/null
}

update_unstable() {
  in_unstable true || die "cannot enter $unstable."
  unstable_apt_get update --error-on=any || skip "cannot download Debian unstable's package lists."
}

# require_unstable_packages PACKAGE...
require_unstable_packages() {
  local states
  need_unstable
  # shellcheck disable=SC2016
  if states=$(in_unstable dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null) &&
    ! grep -qvx installed <<<"$states"; then
    return 0
  fi
  note "Installing in $unstable: $*"
  update_unstable
  # This finishes an installation that was interrupted. What it cannot, apt-get repairs.
  unstable_as 0:0 dpkg --configure -a >/dev/null || unstable_apt_get install -y --fix-broken
  unstable_apt_get install -y --no-install-recommends --dry-run "$@" ||
    die "Debian unstable cannot install $*."
  unstable_apt_get install -y --no-install-recommends --download-only "$@" ||
    skip "cannot download $* from Debian unstable."
  unstable_apt_get install -y --no-install-recommends "$@" || die "cannot install $* in $unstable."
  unstable_apt_get clean
}

# unpack_unstable_package PACKAGE FOLDER: its files alone, without what it depends on.
unpack_unstable_package() {
  need_unstable
  update_unstable
  in_unstable apt-cache show "$1" >/dev/null || die "Debian unstable has no package $1."
  in_unstable env -C "$2" apt-get -qq -o Acquire::Retries=3 -o APT::Sandbox::User=root download "$1" ||
    skip "cannot download $1 from Debian unstable."
  unpack_packages "$2"
}

# call_in_unstable FUNCTION: calls one of the running lane's functions there.
call_in_unstable() {
  # shellcheck disable=SC2016
  in_unstable bash -euo pipefail -c \
    'source scripts/lib/common.sh; cache=$1; source "$2"; "$3"' lane "$cache" "$lane_file" "$1"
}
