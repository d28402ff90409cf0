# Every Node, with its addresses and whether it is ready, as a DNS server or a
# load balancer outside the cluster would want it:
#
#   /clusters/prod/nodes/worker-1
#   {"addresses":[{"address":"10.0.0.4","type":"InternalIP"}],"podCIDRs":["10.244.1.0/24"],"ready":true}
#
# The value leaves out whatever changes at each heartbeat, so a healthy Node causes no writes.
apiVersion: winnow.dev/v1
kind: SyncPolicy
metadata:
  name: nodes
spec:
  target:
    kinds: [Node]
  value: |
    {
      'addresses': object.?status.?addresses.orValue([]),
      'podCIDRs': object.?spec.?podCIDRs.orValue([]),
      'ready': object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    }
  etcd:
    endpoints: ["http://etcd.example:2379"]
    prefix: /clusters/prod/nodes/
  limits:
    haltAbove: 50%
