# ReplicaSets that are scaled to zero and over a week old. The three newest of
# each Deployment stay, so that a rollback still works.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: empty-replicasets
spec:
  target:
    kinds: [ReplicaSet]
  when:
    olderThan: 7d
    expressions: ["object.spec.replicas == 0 && object.status.replicas == 0"]
  retain:
    newest: 3
    groupBy: "has(object.metadata.ownerReferences) ? object.metadata.ownerReferences[0].uid : object.metadata.uid"
  interval: 1h
