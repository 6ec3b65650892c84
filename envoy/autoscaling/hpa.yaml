# Scales a Deployment with sidecars on its load. It needs the Prometheus Adapter, with the rule in
# prometheus-adapter.yaml. docs/autoscaling.md explains it.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: orders
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: orders}
  minReplicas: 2
  maxReplicas: 20
  behavior:
    # Outlasts a burst, and the scrapes from before the last new pods took their share.
    scaleUp: {stabilizationWindowSeconds: 45}
  metrics:
    - type: External
      external:
        metric:
          name: spillway_load_percent
          selector:
            matchLabels: {filter: orders}
        target: {type: Value, value: "70"}
    # Until the service has been full, this alone decides.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
