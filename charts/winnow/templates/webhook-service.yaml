apiVersion: v1
kind: Service
metadata:
  name: winnow-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "winnow.labels" . | nindent 4 }}
    app.kubernetes.io/component: webhook
spec:
  selector: {{- include "winnow.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.webhook.service.port }}, targetPort: https, protocol: TCP}
