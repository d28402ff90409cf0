apiVersion: v1
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: build-1
    namespace: ci-web
  spec:
    template:
      spec:
        containers:
        - envFrom:
          - configMapRef:
              name: settings
          image: build
          name: build
  status:
    conditions:
    - lastTransitionTime: "2026-01-02T10:00:00Z"
      status: "True"
      type: Complete
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels:
      winnow.dev/keep: "true"
    name: build-2
    namespace: ci-web
  spec:
    template:
      spec:
        containers:
        - envFrom:
          - configMapRef:
              name: settings
          image: build
          name: build
  status:
    conditions:
    - lastTransitionTime: "2026-01-03T10:00:00Z"
      status: "True"
      type: Complete
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: build-3
    namespace: ci-web
  spec:
    template:
      spec:
        containers:
        - envFrom:
          - configMapRef:
              name: settings
          image: build
          name: build
  status:
    conditions:
    - lastTransitionTime: "2026-01-09T10:00:00Z"
      status: "True"
      type: Complete
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: build-4
    namespace: ci-web
  spec:
    template:
      spec:
        containers:
        - envFrom:
          - configMapRef:
              name: settings
          image: build
          name: build
  status:
    conditions:
    - lastTransitionTime: "2026-01-10T10:00:00Z"
      status: "True"
      type: Complete
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: build-5
    namespace: ci-web
  spec:
    template:
      spec:
        containers:
        - envFrom:
          - configMapRef:
              name: settings
          image: build
          name: build
- apiVersion: v1
  data:
    greeting: héllo
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: settings
    namespace: ci-web
- apiVersion: v1
  data:
    greeting: héllo
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: leftover
    namespace: ci-web
kind: List
metadata:
  resourceVersion: ""
