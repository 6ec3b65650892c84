# Runs envoy/fleet/compose.yaml with no registry: the test builds this image from local programs.
services:
  etcd:
    image: spillway-fleet-services
  redis:
    image: spillway-fleet-services
    command: redis-server --protected-mode no
  ratelimit:
    image: spillway-fleet-services
    command: spillway-quota-server /limits.yaml --listen 0.0.0.0:8081 --redis redis://redis:6379
    # Compose reads paths from the folder of the first file.
    volumes: ["../../tests/quota/compose.limits.yaml:/limits.yaml:ro"]
