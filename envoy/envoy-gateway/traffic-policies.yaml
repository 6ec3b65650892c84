# Rendered from the chart with: -f chart/examples/envoy-gateway.yaml
# docs/istio.md has the steps.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: spillway
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: eg}
  # The defaults refuse any request past 1,024 in flight, whatever its class.
  circuitBreaker:
    maxConnections: 1000000
    maxPendingRequests: 1000000
    maxParallelRequests: 1000000
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: spillway
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: eg}
  http2:
    # An upload that waits in the queue stalls once it has filled this window.
    initialStreamWindowSize: 64Ki
    # With the default of 1Mi, sixteen such uploads stall all others on their connection.
    initialConnectionWindowSize: 64Mi
