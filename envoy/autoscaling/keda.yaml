# Scales a Deployment with sidecars on its load, with KEDA. docs/autoscaling.md explains it.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders
spec:
  scaleTargetRef:
    name: orders
  # With no pod there is no filter, and so no figure to scale up on.
  minReplicaCount: 2
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Outlasts a burst, and the scrapes from before the last new pods took their share.
        scaleUp: {stabilizationWindowSeconds: 45}
  triggers:
    - type: prometheus
      metricType: Value
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # The mean of the pods that know their capacity, each by its fullest pool; 0 if none does.
        query: >-
          avg(max by (pod) (spillway_load_percent{namespace="shop", filter="orders"} > 0))
          or max(spillway_load_percent{namespace="shop", filter="orders"})
        threshold: "70"
        # When the series are gone, as after a failed download, no pod is taken away.
        ignoreNullValues: "false"
    # Until the service has been full, this alone decides.
    - type: cpu
      metricType: Utilization
      metadata: {value: "70"}
