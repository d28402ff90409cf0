apiVersion: winnow.dev/v1
kind: SweepPolicy
metadata: {name: mistaken, namespace: shop}
spec:
  target: {kinds: [Deployment]}
  when: {olderThan: 1M}
  schedule: "0 3 * * *"
  timeZone: Europe/Berln
