# PersistentVolumeClaims that nothing has used for 30 days. The backup holds the
# claim's manifest, not its data: with the reclaim policy Delete, the volume is lost.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: unused-volumes
spec:
  target:
    kinds: [PersistentVolumeClaim]
  when:
    unused: {}
    for: 30d
  interval: 1h
  limits:
    haltAbove: 20
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-unused-volumes
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch, delete]
