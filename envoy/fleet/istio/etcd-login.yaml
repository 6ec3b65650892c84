# Puts etcd's user and password in the sidecar's environment, which restarts the pods. Do it after
# applying plugin.yaml: before Istio 1.31, a running filter keeps the environment that it started with.
#
#   kubectl create secret generic spillway-etcd --from-literal=user=spillway --from-file=password
#   kubectl patch deployment orders --patch-file envoy/fleet/istio/etcd-login.yaml
spec:
  template:
    spec:
      containers:
        # Istio merges this into the sidecar that it injects.
        - name: istio-proxy
          image: auto
          env:
            - name: SPILLWAY_ETCD_USER
              valueFrom: {secretKeyRef: {name: spillway-etcd, key: user}}
            - name: SPILLWAY_ETCD_PASSWORD
              valueFrom: {secretKeyRef: {name: spillway-etcd, key: password}}
