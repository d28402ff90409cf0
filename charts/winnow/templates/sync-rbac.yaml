{{- /* SyncPolicies are cluster-scoped, so shards run none. */}}
{{- if not (include "winnow.shardNamespaces" . | fromYamlArray) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-sync
  labels: {{- include "winnow.labels" . | nindent 4 }}
rules:
  - apiGroups: [winnow.dev]
    resources: [syncpolicies]
    verbs: [list, watch]
  - apiGroups: [winnow.dev]
    resources: [syncpolicies/status]
    verbs: [patch]
  # What may be mirrored, besides what may be cleaned. Namespaces are for namespace selectors.
  - apiGroups: [""]
    resources: [nodes, services, namespaces]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
{{- include "winnow.bindController" (dict "root" . "clusterRole" "winnow-sync") }}
{{- $names := dict }}
{{- range (.Values.sync).tlsSecrets }}
{{- $_ := set $names .namespace (append (get $names .namespace | default list) .name) }}
{{- end }}
{{- range $namespace, $secrets := $names }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: winnow-sync-tls
  namespace: {{ quote $namespace }}
  labels: {{- include "winnow.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $secrets }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: winnow-sync-tls
  namespace: {{ quote $namespace }}
  labels: {{- include "winnow.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: winnow-sync-tls
subjects:
  - kind: ServiceAccount
    name: winnow-controller
    namespace: {{ $.Release.Namespace }}
{{- end }}
{{- end }}
