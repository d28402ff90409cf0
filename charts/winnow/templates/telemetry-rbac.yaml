{{- with .Values.telemetry.otlp.caSecret }}
# The controller can already read the Secrets of its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: winnow-telemetry
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "winnow.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote . }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: winnow-telemetry
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "winnow.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: winnow-telemetry
subjects:
  - kind: ServiceAccount
    name: winnow-webhook
    namespace: {{ $.Release.Namespace }}
{{- end }}
