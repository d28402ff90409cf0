{{- if ne .Release.Namespace "winnow-hub" }}
{{- fail "install this chart with --namespace winnow-hub: that is where members look for it" }}
{{- end }}
{{- if not .Values.members }}
{{- fail "members is required, such as --set 'members={east,west}'" }}
{{- end }}
{{- range .Values.members }}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,47}[a-z0-9])?$" (toString .)) }}
{{- fail (printf "member %q must be a DNS label of at most 49 characters" (toString .)) }}
{{- end }}
{{- end }}
# Members read no namespace that this list does not name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: members
  namespace: winnow-hub
  annotations:
    winnow.dev/keep: "true"
data:
  version: "1"
  members: {{ join " " .Values.members | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-members
  namespace: winnow-hub
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [members]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-members
  namespace: winnow-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-members}
subjects:
  {{- range .Values.members }}
  - {kind: ServiceAccount, namespace: winnow-hub, name: member-{{ . }}}
  {{- end }}
