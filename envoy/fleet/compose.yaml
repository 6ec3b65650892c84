# Three Envoys with one quota and one set of switches. From the top of the checkout:
#
#   make && docker compose -f envoy/fleet/compose.yaml up
#
# The Envoys listen on ports 10001 to 10003. docs/fleet-switches.md has things to try.

x-envoy: &envoy
  image: ${ENVOY_IMAGE:-envoyproxy/envoy:v1.40.2}
  working_dir: /spillway
  volumes:
    - ./envoy.yaml:/spillway/envoy.yaml:ro
    - ../../dist:/spillway/dist:ro
  # Passed on from your shell, for an etcd that has authentication on.
  environment: [SPILLWAY_ETCD_USER, SPILLWAY_ETCD_PASSWORD]

services:
  # The node id is the proxy's name in /status.
  envoy-1:
    <<: *envoy
    command: envoy --config-path envoy.yaml --concurrency 2 --service-node envoy-1
    ports: ["127.0.0.1:${PORT_1:-10001}:10000"]
  envoy-2:
    <<: *envoy
    command: envoy --config-path envoy.yaml --concurrency 2 --service-node envoy-2
    ports: ["127.0.0.1:${PORT_2:-10002}:10000"]
  envoy-3:
    <<: *envoy
    command: envoy --config-path envoy.yaml --concurrency 2 --service-node envoy-3
    ports: ["127.0.0.1:${PORT_3:-10003}:10000"]

  etcd:
    image: quay.io/coreos/etcd:v3.5.25
    command:
      - etcd
      - --data-dir=/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-retention=1h
    volumes: ["etcd:/data"]

  redis:
    image: redis:7-alpine

  ratelimit:
    image: envoyproxy/ratelimit:8fe6ea42
    command: /bin/ratelimit
    depends_on: [redis]
    # It quits if Redis is not up yet.
    restart: on-failure
    environment:
      REDIS_SOCKET_TYPE: tcp
      REDIS_URL: redis:6379
      RUNTIME_ROOT: /data
      RUNTIME_SUBDIRECTORY: ratelimit
      RUNTIME_WATCH_ROOT: "false"
      USE_STATSD: "false"
    volumes: ["./ratelimit.yaml:/data/ratelimit/config/shop.yaml:ro"]

volumes:
  etcd:
