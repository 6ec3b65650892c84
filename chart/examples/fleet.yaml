# One quota and one set of switches for all of a workload's pods. Use it with admin.yaml.
mode: sidecar
image: registry.example.com/spillway:0.1.0
selector:
  app: orders
policy:
  name: orders
  mode: enforce
  # Istio names a cluster outbound|PORT||HOST. `istioctl proxy-config cluster POD` lists them.
  fleet:
    # A Service in the mesh. Its port's name must begin with grpc, so that the cluster is HTTP/2.
    rate_limit_service:
      cluster: outbound|8081||ratelimit.spillway.svc.cluster.local
      domain: shop
    # Outside the mesh: see envoy/fleet/istio/service-entry.yaml.
    etcd:
      cluster: outbound|2379||etcd.example.com
      prefix: /spillway/orders
  rate_limits:
    - {name: api, match: {path_prefix: /api}, scope: fleet, limit: 10, period: 1m}
  features:
    - {name: recs, match: {path_prefix: /recommendations}}
