# Identities that no endpoint has used for 15 minutes, at most 2,500 a minute.
# The kinds are in crds/network.yaml.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: unused-identities
spec:
  target:
    kinds: [Identity.net.example.com]
  when:
    unused:
      usedBy:
        - kind: Endpoint.net.example.com
          names: "has(object.spec.identity) ? [string(object.spec.identity)] : []"
    for: 15m
  limits:
    rate: {count: 2500, per: 1m}
  # An identity is made again on demand, so there is nothing worth saving.
  backup: "0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-unused-identities
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [net.example.com]
    resources: [identities]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [net.example.com]
    resources: [endpoints]
    verbs: [list, watch]
