# shellcheck shell=bash
# Installs what the project's scripts need, saying so first. Source it.

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    command -v sudo >/dev/null || die "\`$*\` needs root, and there is no sudo; run it as root, then try again"
    sudo "$@"
  fi
}

has() { PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null; }

# need PROGRAM:PACKAGE... installs the Debian package of each program that is missing.
need() {
  local pair missing=()
  for pair in "$@"; do
    has "${pair%%:*}" || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  has apt-get || die "install these with your package manager, then try again: ${missing[*]}"
  say "Installing with apt, as root: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  need cc:build-essential
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  has cargo && return
  need curl:curl update-ca-certificates:ca-certificates
  say "Installing Rust for this user, with rustup"
  curl --proto =https -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path
}

need_node() {
  need node:nodejs npm:npm
  printf '20.19\n%s\n' "$(node -p process.versions.node)" | sort --version-sort --check=quiet ||
    die "the console is built with Node.js 20.19 or later, and this is $(node --version); put a newer one on PATH"
}

need_python() {
  need python3:python3
  # Debian keeps what a virtual environment needs in a package that has no program by which to know it.
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:python3-venv
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "the tests' applications need Python 3.11 or later, and this is $(python3 --version); put a newer one on PATH"
}

need_chromium() {
  if [ -n "${DROVER_CHROMIUM:-}" ] || has chromium-browser || has google-chrome; then return; fi
  need chromium:chromium
}

# need_server PROGRAM PACKAGE... puts a server's program at servers/PROGRAM in the target folder. Installing its
# package would start it on this machine, so the packages are only unpacked.
need_server() (
  program=$1 && shift
  mkdir -p "$(target_dir)/servers" && cd "$(target_dir)/servers" || exit
  [ ! -x "$program" ] || return 0
  for installed in {/usr/sbin,/usr/bin,/usr/lib/postgresql/*/bin}/"$program"; do
    [ ! -x "$installed" ] || exec ln -sf "$installed" "$program"
  done
  say "Unpacking Debian's $* into $PWD"
  apt-get download -qq "$@" 2>/dev/null || { as_root apt-get update -qq && apt-get download -qq "$@"; } || die "cannot download $*"
  for package in ./*.deb; do dpkg-deb -x "$package" unpacked && rm "$package"; done
  printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "$PWD/unpacked/usr/lib/$(cc -print-multiarch)" "$(find "$PWD/unpacked" -type f -path "*bin/$program")" >"$program"
  chmod +x "$program"
)

need_sshd() { need_server sshd openssh-server libwrap0; }

need_cluster() {
  local program postgres
  need psql:postgresql-client
  postgres=postgresql-$(psql --version | grep -oE '[0-9]+' | head -n1)
  for program in initdb postgres; do need_server $program "$postgres" libxml2; done
  need_server nats-server nats-server
  need_server pgbouncer pgbouncer libevent-2.1-7 libc-ares2
}

# The folder that cargo builds into. Call it from the project's root.
target_dir() { realpath -m "${CARGO_TARGET_DIR:-target}"; }

# await_line FILE PID waits until the process has written a line to the file.
await_line() {
  until [ -s "$1" ]; do
    kill -0 "$2" 2>/dev/null || return 1
    sleep 0.05
  done
}
