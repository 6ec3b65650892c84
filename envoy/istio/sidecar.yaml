# Spillway in front of one workload's pods. Apply it in their namespace; docs/istio.md has the steps.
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
  url: oci://registry.example.com/spillway:0.1.0
  # After Istio's authentication and authorization: the filter sees verified JWT claims, and a
  # request that is denied takes no slot.
  phase: STATS
  # With any other strategy, a failed download denies all traffic.
  failStrategy: FAIL_OPEN
  pluginConfig:
    # The `filter` label of the metrics.
    name: orders
    # Changes no traffic, and reports what it would have done. Then change it to `enforce`.
    mode: observe
    # A sidecar cannot verify a client's address, but it does verify the client's workload.
    caller:
      - mtls: uri_san
    class:
      rules:
        - {match: {path_prefix: /checkout}, class: critical}
    rate_limits:
      - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
