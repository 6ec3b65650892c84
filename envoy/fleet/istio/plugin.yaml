# One quota and one set of switches for all of a workload's pods. docs/fleet-switches.md has the steps.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: spillway
spec:
  selector:
    matchLabels:
      app: orders
  match:
    - mode: SERVER
  url: oci://registry.example.com/spillway:0.1.0
  phase: STATS
  failStrategy: FAIL_OPEN
  vmConfig:
    # From the sidecar's environment, where etcd-login.yaml puts them.
    env:
      - {name: SPILLWAY_ETCD_USER, valueFrom: HOST}
      - {name: SPILLWAY_ETCD_PASSWORD, valueFrom: HOST}
  pluginConfig:
    name: orders
    # Istio names a cluster outbound|PORT||HOST. `istioctl proxy-config cluster POD` lists them.
    fleet:
      # A Service in the mesh. Its port's name must begin with grpc, so that the cluster is HTTP/2.
      rate_limit_service:
        cluster: outbound|8081||ratelimit.spillway.svc.cluster.local
        domain: shop
      # Outside the mesh: see service-entry.yaml.
      etcd:
        cluster: outbound|2379||etcd.example.com
        prefix: /spillway/orders
    caller:
      - mtls: uri_san
    rate_limits:
      - {name: api, match: {path_prefix: /api}, scope: fleet, limit: 10, period: 1m}
    features:
      - {name: recs, match: {path_prefix: /recommendations}}
    admin:
      tokens:
        # Nobody has this token. Put in a line from `spillway token`.
        - {name: oncall, role: operator, sha256: 5eca456b1894699d960db0e803e82497f3378588a9caacbf69ccb9b00675fe29}
