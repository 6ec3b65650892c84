# envoy/fleet/ratelimit.yaml, as Limitador spells it.
- namespace: shop
  max_value: 10
  seconds: 60
  conditions: ["descriptors[0].rule == 'api'"]
  variables: ["descriptors[0].key"]
