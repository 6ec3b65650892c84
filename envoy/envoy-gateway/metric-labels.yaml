# Rendered from the chart with: -f chart/examples/envoy-gateway.yaml
# docs/istio.md has the steps.
# Gives Spillway's metrics their labels. Name it in the Gateway:
#
#   infrastructure:
#     parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: spillway-labels}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: spillway-labels
spec:
  bootstrap:
    type: Merge
    value: |
      stats_config:
        stats_tags:
          - {tag_name: filter, regex: '^wasmcustom\.spillway_.*?(\.filter=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: pool, regex: '^wasmcustom\.spillway_.*?(\.pool=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: rule, regex: '^wasmcustom\.spillway_.*?(\.rule=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: outcome, regex: '^wasmcustom\.spillway_.*?(\.outcome=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: class, regex: '^wasmcustom\.spillway_.*?(\.class=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: feature, regex: '^wasmcustom\.spillway_.*?(\.feature=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: signal, regex: '^wasmcustom\.spillway_.*?(\.signal=([^=]*?))(?:\.[a-z]+=|$)'}
          - {tag_name: service, regex: '^wasmcustom\.spillway_.*?(\.service=([^=]*?))(?:\.[a-z]+=|$)'}
