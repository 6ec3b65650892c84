# Spillway in an ambient waypoint. Install it in the namespace of the waypoint and its Services.
mode: waypoint
image: registry.example.com/spillway:0.1.0
gateway: waypoint
# Each gets a pool of its own. Leave this out to protect all that use the waypoint.
services: [orders]
policy:
  name: orders
  mode: observe
  class:
    rules:
      - {match: {path_prefix: /checkout}, class: critical}
  rate_limits:
    - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
