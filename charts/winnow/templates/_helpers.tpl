{{/* The controller never removes RBAC or webhook objects that carry this part-of label. */}}
{{- define "winnow.labels" -}}
app.kubernetes.io/name: winnow
app.kubernetes.io/part-of: winnow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a component: controller or webhook. */}}
{{- define "winnow.selector" -}}
app.kubernetes.io/name: winnow
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "winnow.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The name of the Secret that holds the webhook's certificate. */}}
{{- define "winnow.tlsSecret" -}}
{{ .Values.webhook.existingSecret | default "winnow-tls" }}
{{- end }}

{{/* "true" if the controller issues the webhook's certificate, else empty. */}}
{{- define "winnow.manageCerts" -}}
{{ if not (or .Values.certManager.enabled .Values.webhook.existingSecret) }}true{{ end }}
{{- end }}

{{/* The flags of both servers. */}}
{{- define "winnow.args" -}}
- --namespace={{ .Release.Namespace }}
- --protected-namespaces={{ join "," .Values.protectedNamespaces }}
- --log-format={{ .Values.log.format }}
- --v={{ .Values.log.verbosity }}
- --health-probe-bind-address=:{{ .Values.probes.port }}
{{- with .Values.webhook.existingSecret }}
- --tls-secret={{ . }}
{{- end }}
{{- with .Values.telemetry }}
{{- if eq .metrics.exporter "prometheus" }}
- --metrics-bind-address=:{{ .metrics.port }}
{{- else }}
- --metrics-exporter={{ .metrics.exporter }}
{{- end }}
{{- if .tracing }}
- --tracing
{{- end }}
{{- with .otlp.endpoint }}
- {{ print "--otlp-endpoint=" . | quote }}
{{- end }}
{{- with .otlp.caSecret }}
- --otlp-ca-secret={{ . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The namespaces of all shards, as a YAML list. It is empty if the controller covers the cluster. */}}
{{- define "winnow.shardNamespaces" -}}
{{- $all := .Values.controller.watchNamespaces }}
{{- range .Values.controller.shards }}
{{- $all = concat $all .namespaces }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{/*
Gives the controller a ClusterRole: everywhere, or only in the namespaces of its shards.
Takes a dict of root, the chart's context, and clusterRole, a name.
*/}}
{{- define "winnow.bindController" -}}
{{- range $namespace := include "winnow.shardNamespaces" .root | fromYamlArray | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $.clusterRole }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "winnow.labels" $.root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $.clusterRole }}
subjects:
  - kind: ServiceAccount
    name: winnow-controller
    namespace: {{ $.root.Release.Namespace }}
{{- end }}
{{- end }}
