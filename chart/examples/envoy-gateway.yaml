# Spillway on an Envoy Gateway. Install it in the Gateway's namespace.
mode: envoy-gateway
image: registry.example.com/spillway:0.1.0
gateway: eg
policy:
  name: ingress
  mode: observe
  rate_limits:
    - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
