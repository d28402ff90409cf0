{{- /* With one replica a budget either allows everything or blocks every drain. */}}
{{- if and .Values.webhook.podDisruptionBudget.enabled (gt (int .Values.webhook.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: winnow-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.webhook.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "winnow.selector" "webhook" | nindent 6 }}
{{- end }}
