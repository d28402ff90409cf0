{{- if include "winnow.manageCerts" . }}
# The controller sets caBundle. Its Role covers the Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-certs
  labels: {{- include "winnow.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [winnow]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: winnow-certs
  labels: {{- include "winnow.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: winnow-certs
subjects:
  - kind: ServiceAccount
    name: winnow-controller
    namespace: {{ .Release.Namespace }}
{{- end }}
