# For envoyproxy/ratelimit: the fleet-wide figure of the policy's rule `api`.
domain: shop
descriptors:
  - key: rule
    value: api
    # With no value, each caller has a quota of its own.
    descriptors:
      - key: key
        rate_limit: {unit: minute, requests_per_unit: 10}
