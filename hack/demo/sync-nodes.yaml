{{- range list "1" "2"}}
---
apiVersion: v1
kind: Node
metadata: {name: worker-{{.}}}
spec: {podCIDRs: [10.244.{{.}}.0/24]}
status:
  addresses: [{type: InternalIP, address: 192.0.2.{{.}}}]
  conditions: [{type: Ready, status: "True"}]
{{- end}}
