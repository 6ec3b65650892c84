# Rendered from the chart with: -f chart/examples/gateway.yaml -n istio-system
# docs/istio.md has the steps.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: spillway-gateway
  namespace: istio-system
spec:
  selector:
    matchLabels:
      istio: ingressgateway
  # After Istio's authentication and authorization: the filter sees verified JWT claims, and a
  # request that is denied takes no slot.
  phase: STATS
  url: oci://registry.example.com/spillway:0.1.0
  # With any other strategy, a failed download denies all traffic.
  failStrategy: FAIL_OPEN
  pluginConfig:
    address:
      trusted_hops: 0
    caller:
    - jwt_claim: sub
    mode: observe
    name: ingress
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
