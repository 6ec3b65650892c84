# Values for the Prometheus Adapter's Helm chart. They give hpa.yaml its metric.
rules:
  external:
    - seriesQuery: spillway_load_percent{namespace!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
      # The mean of the pods that know their capacity, each by its fullest pool; 0 if none does.
      metricsQuery: >-
        avg(max by (pod) (<<.Series>>{<<.LabelMatchers>>} > 0))
        or max(<<.Series>>{<<.LabelMatchers>>})
