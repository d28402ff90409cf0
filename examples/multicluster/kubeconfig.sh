#!/usr/bin/env bash
# Prints a member's kubeconfig for the hub, which is kubectl's current context.
# The hub may issue a token that is shorter-lived than the one asked for.
#
# Usage: kubeconfig.sh MEMBER [LIFETIME]
set -euo pipefail

member=${1:?usage: kubeconfig.sh MEMBER [LIFETIME]}
cluster() { kubectl config view --minify --flatten --output "jsonpath={.clusters[0].cluster.$1}"; }
server=$(cluster server)
authority=$(cluster certificate-authority-data)
token=$(kubectl --namespace winnow-hub create token "member-$member" --duration "${2:-8760h}")

cat <<END
apiVersion: v1
kind: Config
current-context: hub
contexts:
  - name: hub
    context: {cluster: hub, user: member}
clusters:
  - name: hub
    cluster:
      server: $server
      certificate-authority-data: $authority
users:
  - name: member
    user:
      token: $token
END
