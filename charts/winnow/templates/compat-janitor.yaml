{{- with include "winnow.compat.janitorRules" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: winnow-janitor-rules
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "winnow.labels" $ | nindent 4 }}
data:
  rules.yaml: {{ quote . }}
{{- end }}
