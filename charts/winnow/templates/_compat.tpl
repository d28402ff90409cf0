{{- define "winnow.compat.controllerArgs" -}}{{- end }}
{{- define "winnow.compat.webhookArgs" -}}{{- end }}
{{- define "winnow.compat.podAnnotations" -}}{{- end }}
{{- define "winnow.compat.volumes" -}}{{- end }}
{{- define "winnow.compat.volumeMounts" -}}{{- end }}
{{- define "winnow.compat.webhooks" -}}{{- end }}
