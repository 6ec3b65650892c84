# Envoy with Spillway, in front of one service. From the top of the checkout:
#
#   make && envoy -c envoy/envoy.yaml      or      docker compose -f envoy/compose.yaml up
#
# Requests to port 10000 go to the service on 127.0.0.1:8080. Metrics are at
# 127.0.0.1:9901/stats/prometheus. docs/envoy.md explains each setting.

admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 9901}

# A Wasm filter can only name its stats. These rules turn parts of the names into labels.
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

static_resources:
  listeners:
    - name: ingress
      address:
        socket_address: {address: 0.0.0.0, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                # The caller's address is the peer's, not what X-Forwarded-For claims.
                use_remote_address: true
                http2_protocol_options:
                  # An upload that waits in the queue stalls once it has filled this window.
                  initial_stream_window_size: 65536
                  # Room for 1,024 stalled uploads, which would otherwise block those let in.
                  initial_connection_window_size: 67108864
                upgrade_configs:
                  - upgrade_type: websocket
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: service}
                http_filters:
                  # CORS and authentication filters go here, in front of Spillway.
                  - name: spillway
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        name: spillway
                        # Should the filter ever crash on a worker, that worker gets a new one.
                        failure_policy: FAIL_RELOAD
                        vm_config:
                          runtime: envoy.wasm.runtime.v8
                          code:
                            local: {filename: dist/spillway.wasm}
                        configuration:
                          "@type": type.googleapis.com/google.protobuf.Struct
                          # The policy (docs/policy.md). Even an empty one finds the service's
                          # capacity, queues briefly, shares fairly and browns out.
                          value:
                            class:
                              rules:
                                - {match: {path_prefix: /checkout}, class: critical}
                                - {match: {path_prefix: /reports}, class: background}
                            rate_limits:
                              - {name: login, match: {path: /login}, limit: 5, period: 1m}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: service
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: service
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8080}
      # A host that is slow or hung gets fewer requests, and so holds fewer slots.
      lb_policy: LEAST_REQUEST
      # Takes out a host that fails 85% of its requests. A run of errors is not enough, since an
      # overload gives those on every host.
      outlier_detection:
        enforcing_consecutive_5xx: 0
        enforcing_success_rate: 0
        enforcing_failure_percentage: 100
        failure_percentage_minimum_hosts: 2
        failure_percentage_request_volume: 10
        interval: 5s
        base_ejection_time: 10s
        max_ejection_time: 30s
        max_ejection_percent: 50
      # Envoy's defaults refuse any request past 1,024 in flight, whatever its class.
      circuit_breakers:
        thresholds:
          - {max_connections: 1000000, max_pending_requests: 1000000, max_requests: 1000000}
