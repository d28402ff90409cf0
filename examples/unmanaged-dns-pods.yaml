# DNS Pods that started before the network did, and so have no Endpoint object,
# are evicted one at a time. Their disruption budget holds. DNS in kube-system
# is out of reach unless that namespace is taken off protectedNamespaces.
# The Endpoint kind is in crds/network.yaml.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: unmanaged-dns-pods
spec:
  target:
    kinds: [Pod]
    selector:
      matchLabels: {k8s-app: kube-dns}
    fieldSelector: status.phase=Running
  when:
    expressions: ["!object.spec.?hostNetwork.orValue(false)"]
    orphanOf:
      kind: Endpoint.net.example.com
    for: 30s
  interval: 15s
  action: Evict
  limits:
    rate: {count: 1, per: 1m}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-unmanaged-dns-pods
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [net.example.com]
    resources: [endpoints]
    verbs: [get, list]
