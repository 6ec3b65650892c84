# Gives Spillway's metrics their labels. A proxy reads this as it starts, so the pods restart:
#
#   kubectl patch deployment orders --patch-file envoy/istio/patches/metric-labels.yaml
#
# For a whole mesh, list the same names in meshConfig.defaultConfig.extraStatTags. Istio has
# deprecated both, with no successor for Wasm filters, and still obeys them.
spec:
  template:
    metadata:
      annotations:
        sidecar.istio.io/extraStatTags: filter,pool,rule,outcome,class,feature,signal,service
