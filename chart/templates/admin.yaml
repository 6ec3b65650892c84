{{- if include "spillway.hasAdmin" . }}
{{- if has .Values.mode (list "sidecar" "waypoint") }}
# The way to the admin API. No application listens on this port, so none can ever see a token.
apiVersion: v1
kind: Service
{{ include "spillway.metadata" (list . "-admin") }}
{{- if eq .Values.mode "waypoint" }}
  labels:
    istio.io/use-waypoint: {{ toYaml .Values.gateway }}
spec:
{{- else }}
spec:
  # Each pod gets a name of its own, even while an overload fails its probes.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- toYaml .Values.selector | nindent 4 }}
{{- end }}
  ports:
    - {name: http-spillway, port: {{ int .Values.admin.port }}}
{{- else if eq .Values.mode "envoy-gateway" }}
# The way to the admin API. Envoy Gateway runs the filter only on its routes. This one has no
# backend, so no application can ever see a token.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "spillway.metadata" (list . "-admin") }}
spec:
  parentRefs:
    - {{ include "spillway.gatewayRef" . }}
  hostnames: [{{ toYaml .Values.admin.hostname }}]
  rules:
    - matches:
        - path: {type: PathPrefix, value: {{ .Values.policy.admin.path | default "/.spillway" | quote }}}
      filters:
        - type: ExtensionRef
          extensionRef: {group: gateway.envoyproxy.io, kind: HTTPRouteFilter, name: {{ .Release.Name }}-admin}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: HTTPRouteFilter
{{ include "spillway.metadata" (list . "-admin") }}
spec:
  directResponse: {statusCode: 404}
{{- end }}
{{- end }}
