# Prometheus alert rules, in the order in which an overload sets them off. docs/telemetry.md says
# what to do about each. Each sums a filter's replicas.
groups:
  - name: spillway
    rules:
      - alert: SpillwayLatencyDrifting
        expr: |
          histogram_quantile(0.99, sum by (filter, pool, le) (rate(spillway_latency_ms_bucket[5m])))
            > 2 * histogram_quantile(0.99, sum by (filter, pool, le) (rate(spillway_latency_ms_bucket[60m] offset 10m)))
            > 50
          # Below one request a second, a p99 is a single slow request.
          and sum by (filter, pool) (rate(spillway_latency_ms_count[5m])) > 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }}: the p99 of {{ $labels.pool }} has doubled"
          description: "It is now {{ $value | humanize }} ms. Look for a slow dependency or a new release."

      - alert: SpillwayQueueGrowing
        expr: |
          sum by (filter, pool) (avg_over_time(spillway_queue_depth[2m]))
            > 2 * sum by (filter, pool) (avg_over_time(spillway_queue_depth[30m]))
            > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }}: requests are queueing for {{ $labels.pool }}"
          description: "{{ $value | humanize }} wait on average. The service is at its limit, and shedding comes next."

      - alert: SpillwayBrownout
        expr: max by (filter, pool) (spillway_brownout_percent) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }}: {{ $labels.pool }} is browned out"
          description: "Users are getting degraded responses. Add capacity, or throttle the heaviest callers."

      - alert: SpillwayFeatureKilled
        expr: max by (filter, feature) (spillway_feature_killed_percent) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.filter }}: the feature {{ $labels.feature }} is off"
          description: "The audit trail says who or what switched it, and why."

      - alert: SpillwayShedding
        expr: |
          sum by (filter, pool) (rate(spillway_requests_total{outcome="shed"}[2m]))
            / sum by (filter, pool) (rate(spillway_requests_total{outcome=~"served|browned_out|shed"}[2m]))
            > 0.01
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }}: {{ $labels.pool }} is shedding requests"
          description: "{{ $value | humanizePercentage }} of its requests are refused for lack of capacity."

      - alert: SpillwaySheddingCriticalRequests
        expr: sum by (filter, pool) (rate(spillway_requests_total{outcome="shed", class="critical"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.filter }}: {{ $labels.pool }} is shedding critical requests"
          description: "Critical work alone is more than the service can do, or the service has stopped."

      - alert: SpillwayUnprotected
        expr: max by (filter) (spillway_unprotected) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.filter }}: a proxy started with a bad policy"
          description: "It passes all traffic. Its log, or `spillway check`, names the mistake."

      # A failed download removes the filter, and its series with it. So this looks for proxies that
      # had them within the hour, or whose Istio agent reports such a failure, and have none now.
      - alert: SpillwayMissing
        expr: |
          group by (job, instance, namespace, pod) (
            last_over_time({__name__=~"spillway_unprotected|spillway_requests_total"}[60m])
              # A restarted Envoy may merely have had no request yet.
              unless on (job, instance, namespace, pod) resets(envoy_server_uptime[60m]) > 0
            or istio_agent_wasm_config_conversion_count{result="fetch_failure"} > 0
          )
          unless on (job, instance, namespace, pod) {__name__=~"spillway_unprotected|spillway_requests_total"}
          and on (job, instance, namespace, pod) envoy_server_uptime
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} runs without Spillway"
          description: "It passes all traffic, and killed features are live. Check the image's name, and the proxy's log."

      - alert: SpillwaySignalDown
        expr: min by (filter, signal) (spillway_signal_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }}: the signal {{ $labels.signal }} has no fresh value"
          description: "It counts as no pressure, so the triggers that watch it cannot fire."

      - alert: SpillwayFleetServiceDown
        expr: min by (filter, service) (spillway_fleet_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }}: a proxy cannot reach {{ $labels.service }}"
          description: "It follows its rule for failures, and keeps the switches that it last knew."
