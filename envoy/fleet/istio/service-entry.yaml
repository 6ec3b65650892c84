# Gives the sidecars a cluster for an etcd outside the mesh. A Service in the mesh has one already.
# If a Sidecar resource limits the pods' egress, it must list this host and the rate limit service.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: spillway-etcd
spec:
  hosts: [etcd.example.com]
  location: MESH_EXTERNAL
  resolution: DNS
  ports:
    # For TLS, add a DestinationRule for the host. Without it the password travels in plain text.
    - {name: http, number: 2379, protocol: HTTP}
