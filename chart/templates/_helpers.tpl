{{/* Takes the root and a suffix for the name. With no namespace, a manifest applies in any. */}}
{{- define "spillway.metadata" -}}
{{- $release := (first .).Release -}}
metadata:
  name: {{ print $release.Name (last .) | toYaml }}
  {{- if ne $release.Namespace "default" }}
  namespace: {{ toYaml $release.Namespace }}
  {{- end }}
{{- end }}

{{- define "spillway.hasAdmin" -}}
{{ if kindIs "map" .Values.policy.admin }}yes{{ end }}
{{- end }}

{{- define "spillway.image" -}}
{{ required "set `image` to where `make push` put the module" .Values.image | trimPrefix "oci://" }}
{{- end }}

{{- define "spillway.gatewayRef" -}}
{{- $name := required (printf "mode %s needs `gateway`, the name of its Gateway" .Values.mode) .Values.gateway -}}
{group: gateway.networking.k8s.io, kind: Gateway, name: {{ toYaml $name }}}
{{- end }}

{{/* The user's policy, over what the mode needs. A field left empty counts as left out. */}}
{{- define "spillway.policy" -}}
{{- $policy := dict "name" .Release.Name "mode" "observe" }}
{{- if has .Values.mode (list "sidecar" "waypoint") }}
  {{- /* These cannot verify a client's address, but they do verify its workload. */}}
  {{- $_ := set $policy "caller" (list (dict "mtls" "uri_san")) }}
{{- end }}
{{- range $field, $value := deepCopy .Values.policy }}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $policy $field $value }}{{ end }}
{{- end }}
{{- if ne .Values.mode "envoy-gateway" }}
  {{- /* A calling proxy counts 503 and gRPC 14 against the pod, and would eject all of them. */}}
  {{- $_ := merge $policy (dict "responses" (dict "shed" (dict "status" 429 "grpc_status" 8))) }}
{{- end }}
{{- toYaml $policy }}
{{- end }}

{{/* Refuses a value that the mode would ignore, since the filter would then run somewhere else. */}}
{{- define "spillway.refuseUnused" -}}
{{- $modes := dict "selector" (list "sidecar" "gateway") "gateway" (list "gateway" "waypoint" "envoy-gateway") "services" (list "waypoint") }}
{{- range $value, $users := $modes }}
  {{- if and (get $.Values $value) (not (has $.Values.mode $users)) }}
    {{- fail (printf "mode %s has no use for `%s`, which is for: %s" $.Values.mode $value (join ", " $users)) }}
  {{- end }}
{{- end }}
{{- if and .Values.selector .Values.gateway }}
  {{- fail "set either `selector` or `gateway`" }}
{{- end }}
{{- end }}
