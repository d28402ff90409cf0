# The last five finished runs of each pipeline stay. Runs in progress are not counted.
apiVersion: winnow.dev/v1
kind: ClusterSweepPolicy
metadata:
  name: pipeline-runs
spec:
  target:
    kinds: [PipelineRun.tekton.dev]
    selector:
      matchExpressions: [{key: tekton.dev/pipeline, operator: Exists}]
  when:
    since: Finished
  retain:
    newest: 5
    groupBy: object.metadata.labels['tekton.dev/pipeline']
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow-pipeline-runs
  labels:
    winnow.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list, watch, patch, delete]
