#!/usr/bin/env bash
# Checks that `go install` builds the binaries of the last commit from a git URL, outside the checkout.
# A replace directive, or a file name that a module may not hold, would break that and nothing else.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git init --quiet --bare "$work/repo"
git -C "$work/repo" fetch --quiet --no-tags --update-shallow "file://$PWD" HEAD:refs/heads/main
git -C "$work/repo" symbolic-ref HEAD refs/heads/main
cd "$work"

# Git is sent to the local copy, and may reach nothing else.
GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
  GONOPROXY=$module GONOSUMDB="$module,$(go env GONOSUMDB)" GOBIN=$work/bin go install -ldflags '-s -w' "$module/cmd/...@$commit"

for binary in controller webhook kubectl-winnow; do
  version=$("bin/$binary" --version)
  echo "$version"
  [[ $version == *"${commit:0:12}"* ]] || { echo "$binary does not report the commit that it was built from" >&2; exit 1; }
done
