# Hash-suffixed ConfigMaps and Secrets, as kustomize makes them, that no workload
# and no rollback revision uses. Owners get a day of notice, and a copy is held for a week.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: rollout-leftovers
spec:
  target:
    kinds: [ConfigMap, Secret]
  when:
    expressions: ["object.metadata.name.matches('-[2456789bcdfghkmt]{10}$')"]
    unused: {}
    for: 24h
  backup: 7d
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-rollout-leftovers
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch, delete]
