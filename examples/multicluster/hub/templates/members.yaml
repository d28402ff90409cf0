{{- range .Values.members }}
---
# No Pod uses this account, so without the mark it would look unused.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: member-{{ . }}
  namespace: winnow-hub
  annotations:
    winnow.dev/keep: "true"
automountServiceAccountToken: false
---
apiVersion: v1
kind: Namespace
metadata:
  name: winnow-member-{{ . }}
  annotations:
    winnow.dev/keep: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: publish
  namespace: winnow-member-{{ . }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: publish
  namespace: winnow-member-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: publish}
subjects:
  - {kind: ServiceAccount, namespace: winnow-hub, name: member-{{ . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read
  namespace: winnow-member-{{ . }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read
  namespace: winnow-member-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read}
subjects:
  {{- range $.Values.members }}
  - {kind: ServiceAccount, namespace: winnow-hub, name: member-{{ . }}}
  {{- end }}
{{- end }}
