# Entries of a network rule's status.nodes map, once their Node is gone. The age
# protects an entry that was written just before its Node appeared.
# The kind is in crds/network.yaml.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: stale-node-status
spec:
  target:
    kinds: [NetworkRule.net.example.com]
  action: Prune
  prune:
    path: /status/nodes
  when:
    olderThan: 2m
    sinceExpression: entry.lastUpdated
    orphanOf:
      kind: Node
      name: key
    for: "0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-stale-node-status
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [net.example.com]
    resources: [networkrules]
    verbs: [get, list, watch]
  - apiGroups: [net.example.com]
    resources: [networkrules/status]
    verbs: [patch]
