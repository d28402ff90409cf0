# Per-node objects whose Node is gone. If most of them seem to be, something
# else is wrong, so the policy halts. The kind is in crds/network.yaml.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: orphaned-node-state
spec:
  target:
    kinds: [NodeState.net.example.com]
  when:
    orphanOf:
      kind: Node
      name: object.spec.nodeName
    for: 5m
  limits:
    haltAbove: "50%"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-orphaned-node-state
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [net.example.com]
    resources: [nodestates]
    verbs: [get, list, watch, patch, delete]
