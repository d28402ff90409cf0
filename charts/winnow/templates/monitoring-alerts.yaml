{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $group := index ($.Files.Get "files/alerts.yaml" | fromYaml).groups 0 }}
{{- $rules := list }}
{{- $unknown := .disabled }}
{{- range $group.rules }}
{{- if not (has .alert $.Values.monitoring.alerts.disabled) }}
{{- $rules = append $rules . }}
{{- end }}
{{- $unknown = without $unknown .alert }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "monitoring.alerts.disabled: no alert is called %s" (join ", " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: winnow
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (include "winnow.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- end }}
