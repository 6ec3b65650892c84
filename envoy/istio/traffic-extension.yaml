# sidecar.yaml as a TrafficExtension, which succeeds WasmPlugin from Istio 1.30. Apply only one of
# the two. The comments there hold here too.
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: spillway
spec:
  selector:
    matchLabels:
      app: orders
  match:
    - mode: SERVER
  phase: STATS
  wasm:
    url: oci://registry.example.com/spillway:0.1.0
    failStrategy: FAIL_OPEN
    pluginConfig:
      name: orders
      mode: observe
      caller:
        - mtls: uri_san
      class:
        rules:
          - {match: {path_prefix: /checkout}, class: critical}
      rate_limits:
        - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
