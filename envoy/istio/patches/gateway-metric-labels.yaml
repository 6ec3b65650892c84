# Gives Spillway's metrics their labels in a waypoint, or in any Kubernetes Gateway that Istio runs.
# Its pods restart:
#
#   kubectl patch gateway waypoint --type merge --patch-file envoy/istio/patches/gateway-metric-labels.yaml
spec:
  infrastructure:
    annotations:
      sidecar.istio.io/extraStatTags: filter,pool,rule,outcome,class,feature,signal,service
