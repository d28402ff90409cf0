{{/* The controller never removes RBAC or webhook objects that carry this part-of label. */}}
{{- define "winnow.labels" -}}
app.kubernetes.io/name: winnow
app.kubernetes.io/part-of: winnow
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "winnow.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The flags of both servers. */}}
{{- define "winnow.args" -}}
- --namespace={{ .Release.Namespace }}
- --protected-namespaces={{ join "," .Values.protectedNamespaces }}
{{- end }}
