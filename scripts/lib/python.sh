# shellcheck shell=bash disable=SC2034,SC2154
# The Python of the study's report, and its linters. Needs common.sh.

source "$root/scripts/lib/downloads.sh"

make_python() {
  need_packages python3 python3-venv
  python3 -m venv "$1" || die "the study's report needs Python 3.10 or later, with venv."
  "$1/bin/pip" install --quiet --no-compile -r "$root/bench/study/requirements.txt" >&2 ||
    die "cannot install what bench/study/requirements.txt lists."
}

# Sets $python to a virtual environment in the cache.
need_python() {
  local name
  name=python-$(cksum <"$root/bench/study/requirements.txt" | cut -d ' ' -f 1)
  cached "$name" make_python
  python=$cache/$name
}
