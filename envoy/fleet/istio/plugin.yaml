# Rendered from the chart with: -f chart/examples/fleet.yaml -f chart/examples/admin.yaml
# docs/istio.md has the steps.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: spillway
spec:
  selector:
    matchLabels:
      app: orders
  # Inbound only. Without this, the pods' own calls to other services are limited too.
  match:
    - mode: SERVER
  # After Istio's authentication and authorization: the filter sees verified JWT claims, and a
  # request that is denied takes no slot.
  phase: STATS
  url: oci://registry.example.com/spillway:0.1.0
  # With any other strategy, a failed download denies all traffic.
  failStrategy: FAIL_OPEN
  vmConfig:
    # From the proxy's environment. A change here needs a restart of the pods before Istio 1.31.
    env:
      - {name: SPILLWAY_ETCD_USER, valueFrom: HOST}
      - {name: SPILLWAY_ETCD_PASSWORD, valueFrom: HOST}
  pluginConfig:
    admin:
      tokens:
      - name: oncall
        role: operator
        sha256: 5eca456b1894699d960db0e803e82497f3378588a9caacbf69ccb9b00675fe29
    caller:
    - mtls: uri_san
    features:
    - match:
        path_prefix: /recommendations
      name: recs
    fleet:
      etcd:
        cluster: outbound|2379||etcd.example.com
        prefix: /spillway/orders
      rate_limit_service:
        cluster: outbound|8081||ratelimit.spillway.svc.cluster.local
        domain: shop
    mode: enforce
    name: orders
    rate_limits:
    - limit: 10
      match:
        path_prefix: /api
      name: api
      period: 1m
      scope: fleet
    responses:
      shed:
        grpc_status: 8
        status: 429
