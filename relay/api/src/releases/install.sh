#!/bin/sh
# Makes this machine a Drover server. It takes the relay's address, and reads a join token from stdin.
# The line that runs it has checked its SHA-256, and it checks the agent's, so neither download needs to trust TLS.
set -eu
fail() { echo "error: $*" >&2; exit 1; }

[ -d /run/systemd/system ] || fail "systemd does not run this machine; start \`drover-agent --join TOKEN\` by your own means"
sudo=
if [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || fail "this needs root, and there is no sudo; paste the line as root"
  sudo="sudo --preserve-env=HTTPS_PROXY,https_proxy,NO_PROXY,no_proxy"
fi

agent=/usr/bin/drover-agent
[ -x $agent ] || agent=/usr/local/bin/drover-agent
if [ ! -x $agent ]; then
  name=drover-agent-$(uname -m)
  sum=$(echo '@AGENTS@' | sed -n "s/ $name\$//p")
  [ -n "$sum" ] || fail "the relay has no $name; add it to the folder of its --releases"
  download=$(mktemp)
  trap 'rm -f "$download"' EXIT
  curl -fsSk --retry 3 -o "$download" "$1/releases/$name" || fail "cannot download $name from $1; try again"
  [ "$(sha256sum <"$download")" = "$sum  -" ] || fail "the download of $name is not what the relay has promised; try again"
  $sudo install -m 755 "$download" $agent.new
  $sudo mv $agent.new $agent
fi
$sudo $agent install
