{{- if eq .Values.mode "envoy-gateway" }}
{{- if .Values.envoyGateway.clientTrafficPolicy }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
{{ include "spillway.metadata" (list . "") }}
spec:
  targetRefs:
    - {{ include "spillway.gatewayRef" . }}
  http2:
    # An upload that waits in the queue stalls once it has filled this window.
    initialStreamWindowSize: 64Ki
    # With the default of 1Mi, sixteen such uploads stall all others on their connection.
    initialConnectionWindowSize: 64Mi
{{- end }}
{{- if .Values.envoyGateway.backendTrafficPolicy }}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
{{ include "spillway.metadata" (list . "") }}
spec:
  targetRefs:
    - {{ include "spillway.gatewayRef" . }}
  # The defaults refuse any request past 1,024 in flight, whatever its class.
  circuitBreaker:
    maxConnections: 1000000
    maxPendingRequests: 1000000
    maxParallelRequests: 1000000
{{- end }}
{{- end }}
