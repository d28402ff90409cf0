# Preview Namespaces that have had no Pod for three days. One that holds a kept
# object stays. Install the chart with rbac.namespaces=true.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: idle-previews
spec:
  target:
    kinds: [Namespace]
    selector:
      matchLabels: {environment: preview}
  when:
    unused:
      usedBy:
        - kind: Pod
          names: "[object.metadata.namespace]"
    for: 3d
