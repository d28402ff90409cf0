# Endpoint objects whose Pod, of the same name, is gone or finished.
# The kind is in crds/network.yaml.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: orphaned-endpoints
spec:
  target:
    kinds: [Endpoint.net.example.com]
  when:
    orphanOf:
      kind: Pod
      deadWhen: counterpart.status.phase in ['Succeeded', 'Failed']
    for: 5m
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-orphaned-endpoints
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [net.example.com]
    resources: [endpoints]
    verbs: [get, list, watch, patch, delete]
