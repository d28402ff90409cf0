apiVersion: winnow.dev/v1
kind: SweepPolicy
metadata: {name: unused-config, namespace: shop}
spec:
  target: {kinds: [ConfigMap]}
  when: {unused: {}, for: 5s}
