apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata: {name: finished-jobs}
spec:
  target: {kinds: [Job], namespaces: [ci]}
  when: {olderThan: 2d, since: Finished}
  retain: {newest: 1, groupBy: object.metadata.labels.pipeline}
