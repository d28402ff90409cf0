{{- define "winnow.multicluster.args" -}}{{- end }}
{{- define "winnow.multicluster.volumes" -}}{{- end }}
{{- define "winnow.multicluster.volumeMounts" -}}{{- end }}
