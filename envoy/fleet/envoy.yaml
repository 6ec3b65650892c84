# One Envoy of the fleet in compose.yaml. It has no service behind it: for a real one, start from
# ../envoy.yaml, which explains the settings, and add what the fleet needs.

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
                use_remote_address: true
                http2_protocol_options: {initial_stream_window_size: 65536, initial_connection_window_size: 67108864}
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        # A stand-in for your service.
                        - match: {prefix: /}
                          direct_response: {status: 200, body: {inline_string: "hello\n"}}
                http_filters:
                  - name: spillway
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        name: spillway
                        failure_policy: FAIL_RELOAD
                        vm_config:
                          runtime: envoy.wasm.runtime.v8
                          code:
                            local: {filename: dist/spillway.wasm}
                          # The filter sees no other variable of Envoy's environment.
                          environment_variables:
                            host_env_keys: [SPILLWAY_ETCD_USER, SPILLWAY_ETCD_PASSWORD]
                        configuration:
                          "@type": type.googleapis.com/google.protobuf.Struct
                          value:
                            name: shop
                            fleet:
                              rate_limit_service: {cluster: ratelimit, domain: shop}
                              etcd: {cluster: etcd, prefix: /spillway/shop}
                            rate_limits:
                              # The fleet's figure is in ratelimit.yaml. This one is per proxy, and
                              # is all that applies while the rate limit service is down.
                              - {name: api, match: {path_prefix: /api}, scope: fleet, limit: 10, period: 1m}
                            features:
                              - {name: recs, match: {path_prefix: /recommendations}}
                            admin:
                              tokens:
                                # The token is `example-token`. Make your own with `spillway token`.
                                - {name: oncall, role: operator, sha256: 4d1566a1d7df42a8517456d60ea06ed284e535cfe4c956aa6ee172dbcdf945f7}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    # etcd's JSON gateway speaks HTTP/1.1, on the client port.
    - name: etcd
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      dns_refresh_rate: 1s
      load_assignment:
        cluster_name: etcd
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: etcd, port_value: 2379}

    - name: ratelimit
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      dns_refresh_rate: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: ratelimit
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: ratelimit, port_value: 8081}
