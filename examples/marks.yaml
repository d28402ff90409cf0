# Goes a day after it is created.
apiVersion: v1
kind: ConfigMap
metadata:
  name: debug-settings
  labels:
    winnow.dev/ttl: 1d
---
# Goes at a fixed time. A label cannot hold colons, so this is an annotation.
apiVersion: v1
kind: ConfigMap
metadata:
  name: launch-banner
  annotations:
    winnow.dev/expires-at: "2099-01-31T18:00:00Z"
---
# Stays, whatever any mark or policy says.
apiVersion: v1
kind: ConfigMap
metadata:
  name: incident-notes
  annotations:
    winnow.dev/keep: needed for the review
