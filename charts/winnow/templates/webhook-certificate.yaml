{{- if include "winnow.manageCerts" . }}
# The controller fills in the data. Rendering the field, even empty, would wipe it at each apply.
apiVersion: v1
kind: Secret
metadata:
  name: winnow-tls
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
type: Opaque
{{- else if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
# A CA that outlives the serving certificate, so that a renewal leaves caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: winnow-selfsigned
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: winnow-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: winnow-ca
  secretName: winnow-ca
  duration: 43800h0m0s
  # With the key unchanged, the old and the renewed CA vouch for the same serving certificates.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: winnow-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: winnow-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
spec:
  ca: {secretName: winnow-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: winnow-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "winnow.labels" . | nindent 4 }}
spec:
  secretName: winnow-tls
  dnsNames:
    - winnow-webhook.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  duration: {{ .Values.certManager.duration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "group" "cert-manager.io" "kind" "Issuer" "name" "winnow-ca") | toYaml | nindent 4 }}
{{- end }}
