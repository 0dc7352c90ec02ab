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

need_chromium() {
  if [ -n "${DROVER_CHROMIUM:-}" ] || has chromium-browser || has google-chrome; then return; fi
  need chromium:chromium
}

# Puts OpenSSH's server at openssh/sshd in the target folder. Installing its package would open port 22 on this
# machine, so it is only unpacked.
need_sshd() (
  mkdir -p "$(target_dir)/openssh" && cd "$(target_dir)/openssh" || exit
  [ ! -x sshd ] || return 0
  [ ! -x /usr/sbin/sshd ] || exec ln -sf /usr/sbin/sshd sshd
  say "Unpacking Debian's openssh-server into $PWD"
  apt-get download -qq openssh-server libwrap0 || die "run \`apt-get update\` as root, then try again"
  for package in ./*.deb; do dpkg-deb -x "$package" unpacked; done
  printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "$(dirname "$(find "$PWD/unpacked" -name libwrap.so.0)")" "$PWD/unpacked/usr/sbin/sshd" >sshd
  chmod +x sshd
)

# The folder that cargo builds into. Call it from the project's root.
target_dir() { realpath -m "${CARGO_TARGET_DIR:-target}"; }

# await_line FILE PID waits until the process has written a line to the file.
await_line() {
  until [ -s "$1" ]; do
    kill -0 "$2" 2>/dev/null || return 1
    sleep 0.05
  done
}
