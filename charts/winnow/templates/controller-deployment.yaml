apiVersion: apps/v1
kind: Deployment
metadata:
  name: winnow-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: winnow
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        {{- include "winnow.labels" . | nindent 8 }}
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: winnow-controller
      containers:
        - name: controller
          image: {{ include "winnow.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/controller]
          args:
            {{- include "winnow.args" . | nindent 12 }}
            {{- include "winnow.compat.controllerArgs" . | nindent 12 }}
            {{- include "winnow.multicluster.args" . | nindent 12 }}
            {{- range .Values.controller.extraArgs }}
            - {{ . | quote }}
            {{- end }}
