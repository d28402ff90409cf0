# Services that are annotated example.com/publish: "true", with their ready
# backends, as a proxy would want them:
#
#   /clusters/prod/services/shop/web
#   {"backends":[{"address":"10.244.1.7","ports":{"http":8080},"zone":"a"}],"ports":{"http":80}}
#
# An empty key leaves a Service out. With the lease, the proxy forgets this
# cluster five minutes after the controller has gone.
apiVersion: winnow.dev/v1
kind: SyncPolicy
metadata:
  name: services
spec:
  target:
    kinds: [Service]
  key: |
    object.metadata.?annotations[?'example.com/publish'].orValue('') == 'true'
      ? object.metadata.namespace + '/' + object.metadata.name
      : ''
  value: |
    {
      'ports': object.spec.?ports.orValue([]).transformMapEntry(i, p, {p.?name.orValue(''): p.port}),
      'backends': endpoints.filter(e, e.ready).map(e, {
        'address': e.address,
        'ports': e.ports.transformMapEntry(i, p, {p.name: p.port}),
        'zone': e.zone
      })
    }
  etcd:
    endpoints: ["http://etcd.example:2379"]
    prefix: /clusters/prod/services/
    leaseTTL: 5m
