#!/usr/bin/env bash
# Puts promtool into a folder: the one on PATH, or Debian's, or one built from Prometheus's Go module.
#
# Usage: hack/promtool.sh DIR
set -euo pipefail

mkdir -p "$1"
dir=$(cd "$1" && pwd)
module=github.com/prometheus/prometheus@v0.305.0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

if found=$(command -v promtool); then
  ln -sf "$found" "$dir/promtool"
  exit
fi

# Unpacking takes no rights and starts no service. Newer releases have a package for promtool alone.
for package in promtool prometheus; do
  if apt-get download "$package" >/dev/null 2>&1 && dpkg-deb --extract "$package"_*.deb . && usr/bin/promtool --version >/dev/null 2>&1; then
    mv usr/bin/promtool "$dir/"
    exit
  fi
done

echo "Building promtool from source. With an empty Go cache this takes several minutes." >&2
# The module's own go.mod must apply, which `go install` does not allow.
go mod download "$module"
GOWORK=off go -C "$(go env GOMODCACHE)/$module" build -ldflags "-s -w" -o "$dir/promtool" ./cmd/promtool
