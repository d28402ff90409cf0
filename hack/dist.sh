#!/usr/bin/env bash
# Builds what a release ships, into dist/.
#
# Usage: hack/dist.sh release VERSION OS/ARCH...   archives, the chart and checksums
#        hack/dist.sh image VERSION ARCH           the files that the Dockerfile copies
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "hack/dist.sh: $1" >&2
  exit 2
}

[[ $# -ge 3 ]] || fail "it takes release or image, a version, and at least one platform"
what=$1 version=${2#v}
shift 2
# Build metadata is left out, because an image tag cannot hold a plus sign.
[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "VERSION takes a version such as 1.2.3 or 1.2.3-rc.1, not \"$version\""

# build OS ARCH DIR PACKAGE...
build() {
  mkdir -p "$3"
  CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -tags grpcnotrace \
    -ldflags "-s -w -X github.com/winnow-dev/winnow/internal/version.release=v$version" -o "$3/" "${@:4}"
  cp LICENSE "$3/"
}

# With GNU tar, the same commit and Go version give the same archive.
archive() {
  local fixed=()
  if tar --version | grep GNU >/dev/null; then
    fixed=(--sort=name --owner=0 --group=0 --numeric-owner "--mode=go=rX,u+rw" "--mtime=@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}")
  fi
  tar ${fixed[@]+"${fixed[@]}"} -C dist -cf - "$1" | gzip -n >"dist/$1.tar.gz"
  rm -r "dist/$1"
}

release() {
  local platform os arch name packages sum=(sha256sum)
  for platform in "$@"; do
    go tool dist list | grep -Fx "$platform" >/dev/null || fail "PLATFORMS takes pairs from \`go tool dist list\`, not \"$platform\""
  done
  rm -rf dist
  for platform in "$@"; do
    os=${platform%/*} arch=${platform#*/}
    name=winnow_${version}_${os}_$arch
    packages=./cmd/kubectl-winnow
    [[ $os != linux ]] || packages=./cmd/...
    build "$os" "$arch" "dist/$name" "$packages"
    # kubectl asks a program of this name for the plugin's completions.
    [[ $os == windows ]] || ln -s kubectl-winnow "dist/$name/kubectl_complete-winnow"
    archive "$name"
  done
  "${HELM:-helm}" package charts/winnow --version "$version" --app-version "$version" --destination dist >/dev/null
  command -v sha256sum >/dev/null || sum=(shasum -a 256)
  (cd dist && "${sum[@]}" winnow* | tee checksums.txt)
}

image() {
  local dir=dist/image/$1 roots
  rm -rf "$dir"
  build linux "$1" "$dir" ./cmd/controller ./cmd/webhook
  for roots in "${SSL_CERT_FILE:-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem; do
    if [[ -f $roots ]]; then
      cp -L "$roots" "$dir/ca-certificates.crt"
      chmod -R a+rX "$dir"
      return
    fi
  done
  fail "found no root certificates for the image; set SSL_CERT_FILE to a PEM bundle"
}

case $what in
release | image) "$what" "$@" ;;
*) fail "it builds a release or an image, not \"$what\"" ;;
esac
