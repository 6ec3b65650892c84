# docs/istio.md has the steps, and examples/ a values file for each mode.

# Where the filter runs: sidecar, gateway (Istio's), waypoint or envoy-gateway.
mode: sidecar

# Required. Where `make push` put the module, such as registry.example.com/spillway:0.1.0.
image: ""
# The name of a Secret of the type kubernetes.io/dockerconfigjson.
imagePullSecret: ""

# The pods' labels. Required for `sidecar`, and for a `gateway` that has no Gateway resource.
selector: {}
# The name of a Kubernetes Gateway. Required for `waypoint` and `envoy-gateway`.
gateway: ""
# The Services that a waypoint protects. With none, it protects all of its own.
services: []

# Istio's resource: WasmPlugin, or from Istio 1.30 TrafficExtension.
kind: WasmPlugin

# The policy (docs/policy.md). Unless it says otherwise:
# - its `name` is the release's;
# - in a sidecar or a waypoint, a caller is the calling workload;
# - under Istio, a shed request gets 429 and gRPC status 8, which outlier detection does not count.
policy:
  # Changes no traffic, and reports what it would have done. Then change it to `enforce`.
  mode: observe

# If the policy has `admin`, the chart adds a way to it that ends at no application.
admin:
  # Of a Service, for `sidecar` and `waypoint`. Nothing in the pods may listen on it.
  port: 9911
  # Of a route, for `envoy-gateway`. The Gateway's listener must accept it.
  hostname: localhost

# Only the oldest policy of each kind on a Gateway counts. If yours has one, switch the chart's off
# and copy its settings from envoy/envoy-gateway/traffic-policies.yaml.
envoyGateway:
  clientTrafficPolicy: true
  backendTrafficPolicy: true

# These two cover every filter, so enable them in only one release.
# A PrometheusRule, for the Prometheus Operator.
alerts:
  enabled: false
  labels: {}
# A ConfigMap, for the sidecar of Grafana's chart.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
