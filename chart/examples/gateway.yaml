# Spillway on Istio's ingress gateway, where each service gets a pool of its own. Install it in the
# gateway's namespace.
mode: gateway
image: registry.example.com/spillway:0.1.0
# For a Kubernetes Gateway, replace this with `gateway: NAME`.
selector:
  istio: ingressgateway
policy:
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
