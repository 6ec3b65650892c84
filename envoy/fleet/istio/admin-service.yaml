# Rendered from the chart with: -f chart/examples/fleet.yaml -f chart/examples/admin.yaml
# docs/istio.md has the steps.
# The way to the admin API. No application listens on this port, so none can ever see a token.
apiVersion: v1
kind: Service
metadata:
  name: spillway-admin
spec:
  # Each pod gets a name of its own, even while an overload fails its probes.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: orders
  ports:
    - {name: http-spillway, port: 9911}
