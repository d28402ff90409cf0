{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: winnow-dashboard
  namespace: {{ .namespace | default $.Release.Namespace }}
  labels: {{- merge (include "winnow.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
  # Only Grafana's sidecar reads this, so a policy for unused ConfigMaps would take it.
  annotations: {{- merge (dict "winnow.dev/keep" "true") .annotations | toYaml | nindent 4 }}
data:
  winnow.json: {{ $.Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
