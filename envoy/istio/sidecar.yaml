# Rendered from the chart with: -f chart/examples/sidecar.yaml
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
  pluginConfig:
    caller:
    - mtls: uri_san
    class:
      rules:
      - class: critical
        match:
          path_prefix: /checkout
    mode: observe
    name: orders
    rate_limits:
    - limit: 10
      match:
        path_prefix: /exports
      name: exports
      period: 1h
    responses:
      shed:
        grpc_status: 8
        status: 429
