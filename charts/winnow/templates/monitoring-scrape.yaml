{{- if eq .Values.telemetry.metrics.exporter "prometheus" }}
apiVersion: v1
kind: Service
metadata:
  name: winnow-metrics
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "winnow.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A Pod that is not ready is the one whose metrics are wanted most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: winnow
  ports:
    - {name: metrics, port: {{ .Values.telemetry.metrics.port }}, targetPort: metrics, protocol: TCP}
{{- end }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: winnow
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (include "winnow.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "winnow.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      relabelings:
        # The alerts and the dashboard select the jobs winnow-controller and winnow-webhook.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: winnow-$1
{{- end }}
{{- end }}
