# Spillway on an Envoy Gateway. Apply it in the Gateway's namespace. Each route rule gets a pool of
# its own.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: spillway
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: eg}
  wasm:
    - name: spillway
      code:
        type: Image
        image:
          url: registry.example.com/spillway:0.1.0
      # Traffic keeps flowing if the module cannot be loaded.
      failOpen: true
      config:
        name: ingress
        # Changes no traffic, and reports what it would have done. Then change it to `enforce`.
        mode: observe
        rate_limits:
          - {name: exports, match: {path_prefix: /exports}, limit: 10, period: 1h}
