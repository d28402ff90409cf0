{{- /* The standard CRDs. They are kept on uninstall, and are not labelled as Winnow's: other tools may share them. */}}
{{- if and .Values.multicluster.enabled .Values.multicluster.installCRDs }}
{{- range $path, $_ := .Files.Glob "files/multicluster/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
# From sigs.k8s.io/mcs-api. Copyright The Kubernetes Authors, under the Apache License 2.0.
{{ toYaml $crd }}
{{- end }}
{{- end }}
