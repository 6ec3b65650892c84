{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "spillway.metadata" (list . "") }}
  labels: {{ .Values.alerts.labels | default dict | toJson }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "spillway.metadata" (list . "-dashboard") }}
  labels: {{ .Values.dashboard.labels | default dict | toJson }}
data:
  spillway.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
