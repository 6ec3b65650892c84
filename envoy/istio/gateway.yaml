# Spillway on Istio's ingress gateway. Each service behind it gets a pool of its own.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: spillway-gateway
  namespace: istio-system
spec:
  # For a Kubernetes Gateway, replace the selector, in that Gateway's namespace, with
  #   targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: NAME}]
  selector:
    matchLabels:
      istio: ingressgateway
  # No `match`: to Istio a gateway is a CLIENT, so `mode: SERVER` would select nothing.
  url: oci://registry.example.com/spillway:0.1.0
  # After Istio's authentication, so the filter sees verified JWT claims.
  phase: STATS
  # With any other strategy, a failed download denies all traffic.
  failStrategy: FAIL_OPEN
  pluginConfig:
    name: ingress
    mode: observe
    # Users are told apart by their token, and everyone else by address.
    caller:
      - jwt_claim: sub
    address:
      # Set this to the number of HTTP load balancers in front of the gateway.
      trusted_hops: 0
    rate_limits:
      - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
