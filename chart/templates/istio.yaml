{{- include "spillway.refuseUnused" . }}
{{- define "spillway.istioModule" -}}
url: oci://{{ include "spillway.image" . }}
{{- with .Values.imagePullSecret }}
imagePullSecret: {{ toYaml . }}
{{- end }}
# With any other strategy, a failed download denies all traffic.
failStrategy: FAIL_OPEN
{{- if (.Values.policy.fleet).etcd }}
vmConfig:
  # From the proxy's environment. A change here needs a restart of the pods before Istio 1.31.
  env:
    - {name: SPILLWAY_ETCD_USER, valueFrom: HOST}
    - {name: SPILLWAY_ETCD_PASSWORD, valueFrom: HOST}
{{- end }}
pluginConfig:
  {{- include "spillway.policy" . | nindent 2 }}
{{- end }}

{{- if ne .Values.mode "envoy-gateway" }}
apiVersion: extensions.istio.io/v1alpha1
kind: {{ .Values.kind }}
{{ include "spillway.metadata" (list . "") }}
spec:
  {{- if or .Values.gateway (eq .Values.mode "waypoint") }}
  {{- $gateway := include "spillway.gatewayRef" . }}
  targetRefs:
    {{- range .Values.services }}
    - {group: "", kind: Service, name: {{ toYaml . }}}
    {{- else }}
    - {{ $gateway }}
    {{- end }}
    {{- if and .Values.services (include "spillway.hasAdmin" .) }}
    - {group: "", kind: Service, name: {{ .Release.Name }}-admin}
    {{- end }}
  {{- else if .Values.selector }}
  selector:
    matchLabels:
      {{- toYaml .Values.selector | nindent 6 }}
  {{- else if eq .Values.mode "gateway" }}
    {{- fail "mode gateway needs `gateway`, the name of a Gateway, or `selector`, its pods' labels" }}
  {{- else }}
    {{- fail "mode sidecar needs `selector`, the labels of the pods to protect" }}
  {{- end }}
  {{- if eq .Values.mode "sidecar" }}
  # Inbound only. Without this, the pods' own calls to other services are limited too.
  match:
    - mode: SERVER
  {{- end }}
  # After Istio's authentication and authorization: the filter sees verified JWT claims, and a
  # request that is denied takes no slot.
  phase: STATS
  {{- if eq .Values.kind "TrafficExtension" }}
  wasm:
    {{- include "spillway.istioModule" . | nindent 4 }}
  {{- else }}
  {{- include "spillway.istioModule" . | nindent 2 }}
  {{- end }}
{{- end }}
