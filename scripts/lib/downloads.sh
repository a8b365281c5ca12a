# shellcheck shell=bash
# What the lanes download, and where they keep it. Needs common.sh.
#
# Only a failed download skips a lane. Whatever goes wrong after it is a failure, so each step here
# downloads first and unpacks or installs afterwards.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/qcomm

# A skipped lane succeeds. A caller that must tell it from a pass names a file in QCOMM_SKIPS.
skip() {
  echo "LANE SKIPPED: $*"
  [[ -z ${QCOMM_SKIPS:-} ]] || echo "$*" >>"$QCOMM_SKIPS"
  exit 0
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

can_install() { have apt-get && { ((EUID == 0)) || have sudo; }; }

# require_packages PACKAGE...: need_packages, for a lane that cannot do without them.
require_packages() {
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  can_install || skip "cannot download ${missing[*]}: that takes apt-get, and root or sudo."
  note "Installing: ${missing[*]}"
  apt_get update || note "apt-get update failed; trying the package lists as they are."
  apt_get install -y --no-install-recommends --download-only "${missing[@]}" ||
    skip "cannot download ${missing[*]}."
  apt_get install -y --no-install-recommends "${missing[@]}" || die "cannot install ${missing[*]}."
}

# cached NAME COMMAND...: has `COMMAND... FOLDER` fill $cache/NAME, unless that was done before. The
# mark comes last, so what an interrupted run left is thrown away.
cached() {
  local folder=$cache/$1 lock
  shift
  mkdir -p "$cache"
  exec {lock}>"$folder.lock"
  flock "$lock"
  if [[ ! -e $folder/.complete ]]; then
    rm -rf --one-file-system "$folder" 2>/dev/null || as_root rm -rf --one-file-system "$folder"
    mkdir "$folder"
    "$@" "$folder"
    touch "$folder/.complete" 2>/dev/null || as_root touch "$folder/.complete"
  fi
  exec {lock}>&-
}

# unpack_packages FOLDER: replaces the .deb files there with their contents.
unpack_packages() {
  local package
  for package in "$1"/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -xC "$1"
    rm -f "$package"
  done
}
