apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: finished-jobs
spec:
  target:
    kinds: [Job]
    namespaces: ["ci-*"]
  when:
    olderThan: 2d
    since: Finished
  retain:
    newest: 1
  limits:
    haltAbove: 100
---
apiVersion: winnow.dev/v1
kind: SweepPolicy
metadata:
  name: unused
  namespace: ci-web
spec:
  target:
    kinds:
      - ConfigMap
  when:
    unused: {}
    expressions:
      - "!object.metadata.name.startsWith('base-')"
