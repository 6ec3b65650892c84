{{- if eq .Values.mode "envoy-gateway" }}
# Gives Spillway's metrics their labels. Name it in the Gateway:
#
#   infrastructure:
#     parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: {{ .Release.Name }}-labels}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
{{ include "spillway.metadata" (list . "-labels") }}
spec:
  bootstrap:
    type: Merge
    value: |
      stats_config:
        stats_tags:
          {{- range list "filter" "pool" "rule" "outcome" "class" "feature" "signal" "service" }}
          - {tag_name: {{ . }}, regex: '^wasmcustom\.spillway_.*?(\.{{ . }}=([^=]*?))(?:\.[a-z]+=|$)'}
          {{- end }}
{{- end }}
