# Rendered from the chart with: -f chart/examples/envoy-gateway.yaml -f chart/examples/admin.yaml
# docs/istio.md has the steps.
# The way to the admin API. Envoy Gateway runs the filter only on its routes. This one has no
# backend, so no application can ever see a token.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: spillway-admin
spec:
  parentRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: eg}
  hostnames: [localhost]
  rules:
    - matches:
        - path: {type: PathPrefix, value: "/.spillway"}
      filters:
        - type: ExtensionRef
          extensionRef: {group: gateway.envoyproxy.io, kind: HTTPRouteFilter, name: spillway-admin}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: HTTPRouteFilter
metadata:
  name: spillway-admin
spec:
  directResponse: {statusCode: 404}
