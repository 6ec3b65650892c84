# Spillway as a sidecar. From the top of the checkout:
#
#   make && docker compose -f envoy/compose.yaml up
#   curl -i localhost:10000/

services:
  envoy:
    image: ${ENVOY_IMAGE:-envoyproxy/envoy:v1.40.2}
    working_dir: /spillway
    command:
      - envoy
      - --config-path
      - envoy.yaml
      # A published port cannot reach the container's own loopback.
      - --config-yaml
      - "admin: {address: {socket_address: {address: 0.0.0.0, port_value: 9901}}}"
    volumes:
      - ./envoy.yaml:/spillway/envoy.yaml:ro
      - ../dist:/spillway/dist:ro
    ports:
      - 127.0.0.1:${PORT:-10000}:10000
      - 127.0.0.1:${ADMIN_PORT:-9901}:9901

  # Put your own service here, listening on port 8080. This stand-in says hello.
  service:
    image: ${ENVOY_IMAGE:-envoyproxy/envoy:v1.40.2}
    network_mode: service:envoy
    command:
      - envoy
      - --disable-hot-restart
      - --config-yaml
      - |
        static_resources:
          listeners:
            - address: {socket_address: {address: 127.0.0.1, port_value: 8080}}
              filter_chains:
                - filters:
                    - name: http
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                        stat_prefix: hello
                        http_filters:
                          - name: router
                            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
                        route_config:
                          virtual_hosts:
                            - name: all
                              domains: ["*"]
                              routes:
                                - match: {prefix: /}
                                  direct_response: {status: 200, body: {inline_string: "hello\n"}}
