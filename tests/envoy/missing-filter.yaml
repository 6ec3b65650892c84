# For `promtool test rules`. Istio's agent does not run in a test, so its counter is written here.
rule_files: [../../envoy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      # It started after the image's tag was mistyped.
      - {series: 'envoy_server_uptime{pod="new"}', values: 0+60x20}
      - {series: 'istio_agent_wasm_config_conversion_count{pod="new", result="fetch_failure"}', values: 1x20}
      # Its first download failed, and the second worked.
      - {series: 'envoy_server_uptime{pod="mended"}', values: 0+60x20}
      - {series: 'istio_agent_wasm_config_conversion_count{pod="mended", result="fetch_failure"}', values: 1x20}
      - {series: 'spillway_unprotected{pod="mended"}', values: _x5 0x15}
      # It was scaled away, and a pod without Spillway got its address.
      - {series: 'envoy_server_uptime{pod="gone", instance="a"}', values: 0+60x5 stale}
      - {series: 'spillway_unprotected{pod="gone", instance="a"}', values: 0x5 stale}
      - {series: 'envoy_server_uptime{pod="other", instance="a"}', values: _x7 0+60x13}
      # A plain Envoy that has had no request since it restarted.
      - {series: 'envoy_server_uptime{instance="idle"}', values: 600+60x5 0+60x14}
      - {series: 'spillway_requests_total{instance="idle"}', values: 1+1x5 stale}
      # Envoy Gateway took the filter out of its routes.
      - {series: 'envoy_server_uptime{pod="gateway"}', values: 0+60x20}
      - {series: 'spillway_requests_total{pod="gateway"}', values: 1+1x5 stale}
    promql_expr_test:
      - expr: count by (pod, instance) (ALERTS{alertname="SpillwayMissing", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{pod="new"}', value: 1}
          - {labels: '{pod="gateway"}', value: 1}
