{{/* What the controller's Deployment needs to share Services. Each renders list items, or nothing. */}}
{{- define "winnow.multicluster.args" -}}
{{- with .Values.multicluster }}
{{- if .enabled -}}
- --cluster-name={{ required "multicluster.clusterName is required: this cluster's name among the hub's members" .clusterName }}
- --hub-kubeconfig=/etc/winnow/hub/kubeconfig
{{- with .memberTimeout }}
- --member-timeout={{ . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The whole Secret is mounted, so that the kubeconfig can name a tokenFile beside it. */}}
{{- define "winnow.multicluster.volumes" -}}
{{- if .Values.multicluster.enabled -}}
- name: hub
  secret:
    secretName: {{ required "multicluster.hubKubeconfigSecret is required: a Secret with the key kubeconfig" .Values.multicluster.hubKubeconfigSecret | quote }}
{{- end }}
{{- end }}

{{- define "winnow.multicluster.volumeMounts" -}}
{{- if .Values.multicluster.enabled -}}
- name: hub
  mountPath: /etc/winnow/hub
  readOnly: true
{{- end }}
{{- end }}
