# Jobs in CI namespaces go two days after they finish. Running Jobs never match.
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
  limits:
    haltAbove: 5000
