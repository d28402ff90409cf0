image:
  repository: winnow
  # -- Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# -- Namespaces that Winnow never touches, besides its own.
protectedNamespaces: [kube-system, kube-public, kube-node-lease]

controller:
  replicas: 1
  # -- More flags, such as --max-deletes-per-second=100.
  extraArgs: []

rbac:
  # -- Let the controller delete Namespaces, and list what they hold.
  namespaces: false
  # -- Let the controller clean every kind.
  allResources: false
  # -- More kinds to clean, as {apiGroups, resources}.
  extraResources: []

webhook:
  replicas: 2
  port: 9443
  service:
    port: 443
  timeoutSeconds: 10
  extraArgs: []

# -- Other tools whose inputs Winnow runs: kyverno, janitor, ttl-controller.
compat: []
kyverno: {}
janitor: {}

multicluster:
  enabled: false
  installCRDs: true
  clusterName: ""
  hubKubeconfigSecret: ""
