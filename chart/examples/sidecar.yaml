# Spillway in front of one workload's pods. Install it in their namespace.
mode: sidecar
image: registry.example.com/spillway:0.1.0
selector:
  app: orders
policy:
  # The `filter` label of the metrics.
  name: orders
  # Changes no traffic, and reports what it would have done. Then change it to `enforce`.
  mode: observe
  class:
    rules:
      - {match: {path_prefix: /checkout}, class: critical}
  rate_limits:
    - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
