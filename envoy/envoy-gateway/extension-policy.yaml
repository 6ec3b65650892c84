# Rendered from the chart with: -f chart/examples/envoy-gateway.yaml
# docs/istio.md has the steps.
# Each route rule gets a pool of its own.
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
        mode: observe
        name: ingress
        rate_limits:
        - limit: 10
          match:
            path_prefix: /exports
          name: exports
          period: 1h
